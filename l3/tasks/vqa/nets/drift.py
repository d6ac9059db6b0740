"""This removes a domain's mean shift from features, except what a new mix of objects explains."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from l3.core.privacy import axes_allowed

AXES = 32
MIX = 0.05
"""A new mix of objects moves the mean along an axis by about this share of its variance."""


class Drift(nn.Module):
    """This keeps the principal axes of the source's features, whose mean is 0."""

    axes: Tensor
    variances: Tensor
    shift: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        count = min(AXES, width // 2)
        self.register_buffer("axes", torch.zeros(width, count))
        self.register_buffer("variances", torch.ones(count))
        self.register_buffer("shift", torch.zeros(width))

    def forward(self, features: Tensor) -> Tensor:
        return features - self.shift

    def fit(self, batches: Iterable[Tensor], views: int = 1) -> None:
        """Find the axes. Each region comes `views` times, and axes with too few regions stay 0."""
        products, count = self.shift.new_zeros(len(self.shift), len(self.shift)), 0
        for features in batches:
            products, count = products + features.T @ features, count + len(features)
        variances, axes = torch.linalg.eigh(products / count)
        kept = axes_allowed(count // views, len(self.variances))
        first, spare = len(variances) - kept, len(self.variances) - kept
        self.axes[:, spare:] = axes[:, first:]
        self.variances[spare:] = variances[first:].clamp_min(1e-6)

    def adapt(self, mean: Tensor) -> None:
        """Estimate the shift from the target's mean.

        Across the axes only the domain moves the mean, and that part says how much to expect along
        them.
        """
        along = mean @ self.axes
        across = mean - self.axes @ along
        expected = across.square().sum() / max(len(mean) - int(self.axes.any(0).sum()), 1)
        self.shift.copy_(
            across + self.axes @ (along * expected / (expected + MIX * self.variances))
        )
