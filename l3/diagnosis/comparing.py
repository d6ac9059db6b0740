"""Measure how far one device's results are from another's."""

import torch
from torch import Tensor

TOLERANCE = 0.05
"""The largest difference that is put down to rounding. bfloat16 keeps under three digits."""


def difference(given: Tensor, wanted: Tensor) -> float:
    """Return the mean difference as a share of the mean size. It is 1 if either is not finite."""
    given, wanted = given.double(), wanted.double()
    size = wanted.abs().mean().clamp_min(torch.finfo(torch.float32).eps)
    return ((given - wanted).abs().mean() / size).nan_to_num(1, 1).item()
