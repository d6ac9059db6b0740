"""Find the GPUs that torch can really use.

torch reports a GPU as available even if its driver is too old, or if torch has no kernels for it.
The only way to detect either problem is to run something on that GPU.
"""

import functools
import logging
import os

import torch

from l3.errors import InvalidSettings

log = logging.getLogger(__name__)


class UnusableGPU(InvalidSettings):
    """torch cannot compute on this GPU."""


@functools.cache
def check_gpu(device: torch.device) -> None:
    """Raise `UnusableGPU` unless torch's own kernels, cuBLAS and cuDNN all run on this GPU."""
    try:
        ones = torch.ones(1, 1, 4, 4, device=device)
        torch.nn.functional.conv2d(ones @ ones, ones).item()
    # A build of torch without CUDA raises AssertionError.
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        # The lines after the first are advice on debugging kernels.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        if "no kernel image" in cause:
            cause += ". Install a build of torch that supports this card"
        raise UnusableGPU(f"torch {torch.__version__} cannot use {device}: {cause}.") from error


@functools.cache
def default_device() -> torch.device:
    """Return the current GPU, another that works, or else the CPU. Unusable GPUs are logged."""
    device, problems = torch.device("cpu"), []
    current = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    for index in sorted(range(torch.cuda.device_count()), key=lambda index: index != current):
        try:
            check_gpu(torch.device("cuda", index))
        except UnusableGPU as error:
            problems.append(str(error))
            continue
        if not problems:
            return torch.device("cuda")  # It follows the caller's later `torch.cuda.set_device`.
        device = torch.device("cuda", index)
        torch.cuda.set_device(device)  # Autocast asks the current GPU whether it has bfloat16.
        break
    if problems:
        log.warning("%s l3 goes on with %s.", " ".join(problems), device)
        # With this set, optimisers try a GPU whose driver is too old, even for work on the CPU.
        os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)
    return device
