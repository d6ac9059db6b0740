"""These distances are low when two domains' embeddings are distributed alike."""

from collections.abc import Sequence

import torch
from torch import Tensor

ONE_KERNEL = (0.5,)
FIVE_KERNELS = (0.125, 0.25, 0.5, 1.0, 2.0)


def mmd(source: Tensor, target: Tensor, widths: Sequence[float]) -> Tensor:
    """Return the squared maximum mean discrepancy, summed over Gaussian kernels.

    `widths` are the kernels' variances, as multiples of the mean squared distance in both batches.
    """
    both = torch.cat([source, target])
    lengths = both.square().sum(1)
    squares = (lengths[:, None] + lengths - 2 * both @ both.T).clamp_min(0)
    squares = squares / squares.detach().mean().clamp_min(1e-12)
    kernel = torch.stack([(-squares / (2 * width)).exp() for width in widths]).sum(0)
    signs = torch.cat(
        [s * torch.ones_like(x[:, 0]) / len(x) for s, x in ((1, source), (-1, target))]
    )
    return signs @ kernel @ signs


def coral(source: Tensor, target: Tensor) -> Tensor:
    """Return Deep CORAL's distance between the two batches' covariances."""
    return (source.T.cov() - target.T.cov()).square().mean() / 4


def norm_distance(embedded: Tensor, radius: float) -> Tensor:
    """Return HAFN's squared distance between the embeddings' mean norm and `radius`."""
    return (embedded.norm(dim=1).mean() - radius).square()
