"""Stand-ins for GPUs that torch counts and cannot use. No real one has been tried."""

import os
import shutil
import subprocess

import pytest
import torch
from harness import QUICK, l3, serving
from torch.overrides import TorchFunctionMode

from l3.core import gpus
from l3.errors import L3Error
from l3.service.errors import Misconfigured
from l3.workspace import Workspace
from l3_worker.devices import Unusable, choose_devices

# NVIDIA's two libraries, as far as torch and the CUDA runtime get with a driver for CUDA 10.2.
OLD_DRIVER = """
#include <stdlib.h>
int nvmlInit(void) { return 0; }
int nvmlDeviceGetCount_v2(int *count) { *count = 1; return 0; }
int cuInit(int flags) { if (getenv("DRIVER_CRASHES")) abort(); return 0; }
int cuDriverGetVersion(int *version) { cuInit(0); *version = 10020; return 0; }
"""
NO_KERNEL = (
    "CUDA error: no kernel image is available for execution on the device\n"
    "CUDA kernel errors might be asynchronously reported at some other API call."
)
NO_CUDNN = "GET was unable to find an engine to execute this computation"


@pytest.fixture(scope="module")
def old_driver(tmp_path_factory):
    """The variables under which torch itself finds one GPU, whose driver is too old."""
    if not (torch.version.cuda and shutil.which("cc")):
        pytest.skip("the stand-in driver needs a C compiler, and a torch that was built for CUDA")
    folder = tmp_path_factory.mktemp("driver")
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / name]
        subprocess.run(command, input=OLD_DRIVER, text=True, check=True)
    paths = filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")])
    return {"LD_LIBRARY_PATH": ":".join(paths), "CUDA_VISIBLE_DEVICES": "0"}


def test_with_an_old_driver_the_service_says_why_and_trains_and_predicts_on_the_cpu(
    old_driver, shape_sets, tmp_path
):
    with serving(old_driver | {"L3_HOME": str(tmp_path)}) as server:
        dataset = server.client.upload(shape_sets / "source").id
        trained = server.client.run("train", dataset=dataset, **QUICK)
        assert [worker.device for worker in server.client.workers()] == ["cpu"]
        image = next((shape_sets / "source/images").iterdir())
        assert len(server.client.predict(trained.checkpoint, image)) == 1
    log = (tmp_path / "serve.log").read_text()
    assert "cannot use cuda:0: The NVIDIA driver on your system is too old" in log
    assert "l3 goes on with cpu." in log and "Traceback" not in log


def test_with_an_old_driver_a_direct_command_says_why_and_trains(old_driver, shape_sets, tmp_path):
    options = ["--task", "disentangle", "--method", "source-only", "--set", "steps=2", "--out"]
    env = old_driver | {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
    done = l3("train", shape_sets / "source", *options, tmp_path / "a.safetensors", env=env)
    assert done.returncode == 0, done.stderr
    assert "too old" in done.stderr and done.stderr.count("l3 goes on with cpu.") == 1


def test_a_named_gpu_whose_driver_crashes_is_refused_with_the_cause(old_driver, tmp_path):
    env = old_driver | {"L3_HOME": str(tmp_path), "DRIVER_CRASHES": "1"}
    done = l3("worker", "--devices", "0", env=env)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "The process that tried cuda:0 died of SIGABRT. Choose from: cpu." in done.stderr


def test_workers_pass_over_an_unusable_gpu_unless_it_was_named(caplog):
    found = [Unusable("It is too old."), "B", "C"]
    assert [d.name for d in choose_devices(["2"], found, 8)] == ["cuda:2"]
    assert not caplog.messages
    assert [(d.name, d.threads) for d in choose_devices([], found, 8)] == [
        ("cuda:1", 4),
        ("cuda:2", 4),
    ]
    assert caplog.messages == ["It is too old. l3 goes on with cuda:1, cuda:2."]
    with pytest.raises(Misconfigured, match=r"too old\. Choose from: cuda:1, cuda:2, cpu"):
        choose_devices(["0", "1"], found, 8)


class Cards(TorchFunctionMode):
    """Each GPU computes on the CPU, or fails in the named function with the given message."""

    def __init__(self, *faults):
        super().__init__()
        self.faults, self.fault, self.current = faults, None, None

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = dict(options or {})
        if device := options.pop("device", None):
            self.fault = self.faults[device.index or 0]
        if self.fault and function.__name__ == self.fault[0]:
            raise RuntimeError(self.fault[1])
        return function(*arguments, **options)


@pytest.fixture
def cards(monkeypatch):
    def install(*faults):
        mode = Cards(*faults)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(faults))
        monkeypatch.setattr(torch.cuda, "set_device", lambda to: setattr(mode, "current", to.index))
        return mode

    def forget():
        gpus.check_gpu.cache_clear()
        gpus.default_device.cache_clear()

    forget()
    yield install
    forget()


@pytest.mark.parametrize("fault", [("ones", NO_KERNEL), ("conv2d", NO_CUDNN)])
def test_a_workspace_passes_over_an_old_card_once_and_refuses_it_by_name(cards, fault, caplog):
    cause = fault[1].splitlines()[0]
    with cards(fault):
        assert Workspace().device == Workspace().device == torch.device("cpu")
        with pytest.raises(L3Error, match=f"cannot use cuda:0: {cause}"):
            Workspace(device="cuda:0")
    [message] = caplog.messages
    assert cause in message and "asynchronously" not in message


def test_a_workspace_takes_the_first_card_that_works(cards, caplog):
    with cards(("ones", NO_KERNEL), None, None) as mode:
        assert Workspace().device == torch.device("cuda", 1)
    assert mode.current == 1 and caplog.messages[0].endswith("l3 goes on with cuda:1.")


def test_a_card_that_works_is_taken_without_a_word(cards, caplog):
    with cards(None, ("ones", NO_KERNEL)) as mode:
        assert Workspace().device == torch.device("cuda")
    assert mode.current is None and not caplog.messages
