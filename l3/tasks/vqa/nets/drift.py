"""Takes a new domain's shift off features, but not what another mix of things could explain."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from l3.core.privacy import axes_allowed

AXES = 32
MIX = 0.05
"""How far another mix moves the mean along an axis: as a share of the variance along it."""


class Drift(nn.Module):
    """The source's features have a mean of 0. It keeps the axes along which they vary most."""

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
        """Each region comes in `views` variants. The axes that too few regions support stay 0."""
        products, count = self.shift.new_zeros(len(self.shift), len(self.shift)), 0
        for features in batches:
            products, count = products + features.T @ features, count + len(features)
        variances, axes = torch.linalg.eigh(products / count)
        kept = axes_allowed(count // views, len(self.variances))
        first, spare = len(variances) - kept, len(self.variances) - kept
        self.axes[:, spare:] = axes[:, first:]
        self.variances[spare:] = variances[first:].clamp_min(1e-6)

    def adapt(self, mean: Tensor) -> None:
        """Across the axes, only a new look moves the mean. That says how much to expect along."""
        along = mean @ self.axes
        across = mean - self.axes @ along
        expected = across.square().sum() / max(len(mean) - int(self.axes.any(0).sum()), 1)
        self.shift.copy_(
            across + self.axes @ (along * expected / (expected + MIX * self.variances))
        )
