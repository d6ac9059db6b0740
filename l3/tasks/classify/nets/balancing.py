"""DCDAN's balancing loss is low when no feature, taken as a treatment, predicts the others."""

import torch
from torch import Tensor

from l3.tasks.classify.settings import Binarisation


def treatments(values: Tensor, binarisation: Binarisation) -> Tensor:
    """Binarise values to 0 or 1, with a straight-through gradient between -1 and 1."""
    chance = ((values + 1) / 2).clamp(0, 1)
    treated = values >= 0 if binarisation == "deterministic" else torch.rand_like(chance) < chance
    return treated.to(chance.dtype) + (chance - chance.detach())


def mean_differences(values: Tensor, treated: Tensor, weights: Tensor) -> Tensor:
    """Return each value's weighted mean with each treatment on, less its mean with it off.

    The shape is (values, treatments). A treatment that is always on or always off gives zeros.
    """
    on, off = weights[:, None] * treated, weights[:, None] * (1 - treated)
    sizes = torch.stack([on.sum(0), off.sum(0)])
    has_both = (sizes > 1e-9 * weights.sum()).all(0)
    sizes = torch.where(has_both, sizes, 1)
    return values.T @ ((on / sizes[0] - off / sizes[1]) * has_both)


def imbalance(values: Tensor, treated: Tensor, weights: Tensor) -> Tensor:
    """Return the paper's G as a mean over pairs, with each of the (N, d) values as a treatment."""
    squares = mean_differences(values, treated, weights).square()
    return (squares.sum() - squares.trace()) / (squares.numel() - len(squares))


def standardised(values: Tensor) -> Tensor:
    """Standardise each column, so that shrinking the features cannot lower the imbalance."""
    variances, means = torch.var_mean(values, dim=0, correction=0)
    return (values - means) / (variances + 1e-6).sqrt()
