"""Copy tensors to a GPU without waiting for the work that is queued on it."""

import torch
from torch import Tensor


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Return the tensor on the device. Use it in a training step in place of `tensor.to(device)`.

    An ordinary copy makes the CPU wait until the GPU has finished all earlier work, and so does
    indexing a GPU's tensor with indices that are on the CPU. A copy from pinned memory is queued.
    """
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def take(tensor: Tensor, indices: Tensor) -> Tensor:
    """Return `tensor[indices]` without a wait, for a batch's indices that are on the CPU."""
    return tensor[send(indices, tensor.device)]
