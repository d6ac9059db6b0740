"""Check the processor, NVIDIA's driver and each GPU."""

import ctypes
import os
import platform
from collections.abc import Iterator
from pathlib import Path

import torch

from l3.core.diagnosis import CheckResult, found
from l3.core.gpus import UnusableGPU, check_gpu
from l3.nets.precision import has_bfloat16


def check_devices(wanted: str | None) -> Iterator[CheckResult]:
    """Yield a finding for the CPU, the driver, and every GPU or only the `wanted` one."""
    yield _processor()
    if wanted == "cpu":
        return
    yield _driver()
    names = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if wanted and wanted not in names:
        advice = f"Choose from: {', '.join([*names, 'cpu'])}."
        yield found(wanted, "broken", "torch finds no such device here.", advice)
    for name in names:
        if wanted in (None, name):
            yield _gpu(torch.device(name))


def _processor() -> CheckResult:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return found(
        "cpu",
        "ok",
        f"{next(names, platform.machine())}, {_precision(torch.device('cpu'))}. "
        f"torch {torch.__version__} uses {torch.get_num_threads()} of its threads.",
    )


def _driver() -> CheckResult:
    version, built_for = ctypes.c_int(), torch.version.cuda
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        if os.environ.get("CUDA_VISIBLE_DEVICES", "") in ("", "-1"):
            return found("driver", "skipped", "There is no NVIDIA driver.")
        return found(
            "driver",
            "broken",
            "CUDA_VISIBLE_DEVICES names a GPU, but there is no NVIDIA driver.",
            "Install the driver, start the container with `--gpus all`, or unset the variable.",
        )
    major, minor = version.value // 1000, version.value % 1000 // 10
    detail = f"NVIDIA's driver supports CUDA {major}.{minor}"
    if not built_for:
        advice = "Install a build of torch for CUDA to use the GPU."
        return found("driver", "warning", f"{detail}, but this torch has no CUDA.", advice)
    detail += f", and torch was built for CUDA {built_for}."
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return found("driver", "skipped", f"{detail} CUDA_VISIBLE_DEVICES hides every GPU.")
    if torch.cuda.is_available():
        return found("driver", "ok", detail)
    if major < int(built_for.partition(".")[0]):
        advice = f"Update the driver, or install a build of torch for CUDA {major}."
        return found("driver", "broken", f"{detail} The driver is too old.", advice)
    return found(
        "driver",
        "broken" if os.environ.get("CUDA_VISIBLE_DEVICES") else "warning",
        f"{detail} torch finds no GPU.",
        "Check that `nvidia-smi` lists one, and that CUDA_VISIBLE_DEVICES does not hide it.",
    )


def _gpu(device: torch.device) -> CheckResult:
    try:
        check_gpu(device)
    except UnusableGPU as error:
        advice = "Fix that, or hide this GPU with CUDA_VISIBLE_DEVICES."
        return found(str(device), "broken", str(error), advice)
    with torch.cuda.device(device):
        free, total = (size / 2**30 for size in torch.cuda.mem_get_info())
        detail = f"{torch.cuda.get_device_name()}, {_precision(device)}."
    return found(str(device), "ok", f"{detail} {free:.1f} of {total:.1f} GiB are free.")


def _precision(device: torch.device) -> str:
    return f"{'with' if has_bfloat16(device) else 'without'} native bfloat16"
