"""This is Ada-GVAE's weak supervision (Locatello et al. 2020), for any Gaussian encoder."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

CHANGED_FACTORS = 2
LOG_VARIANCE_LIMIT = 20.0


class Gaussian(NamedTuple):
    """A batch of diagonal Gaussians has a mean and a log variance, both (..., latents) float32."""

    mean: Tensor
    log_variance: Tensor

    @classmethod
    def from_head(cls, output: Tensor) -> Self:
        """Split an encoder's (..., 2 * latents) output into means and log variances."""
        mean, log_variance = output.float().chunk(2, dim=-1)
        return cls(mean, log_variance.clamp(-LOG_VARIANCE_LIMIT, LOG_VARIANCE_LIMIT))

    def sample(self) -> Tensor:
        return self.mean + torch.randn_like(self.mean) * (self.log_variance / 2).exp()


def kl(q: Gaussian, p: Gaussian) -> Tensor:
    """Return KL(q || p) in each dimension."""
    log_ratio = q.log_variance - p.log_variance
    distance = (q.mean - p.mean).square() * (-p.log_variance).exp()
    return (log_ratio.exp() + distance - 1 - log_ratio) / 2


def prior_kl(q: Gaussian) -> Tensor:
    """Return the KL divergence to N(0, I), summed over dimensions and averaged over the batch."""
    return ((q.log_variance.exp() + q.mean.square() - 1 - q.log_variance) / 2).sum(-1).mean()


def pair_rows(pairs: Tensor) -> Tensor:
    """Flatten (B, 2) image indices to (2B,): every pair's first image, then every pair's second."""
    return pairs.T.flatten()


def average_shared(posterior: Gaussian, changed: int = CHANGED_FACTORS) -> Gaussian:
    """Average each pair's posteriors, except in the `changed` dimensions that differ most.

    The batch is (2B, latents), in the order of `pair_rows`. Take `prior_kl` of the result.
    """
    mean, log_variance = (part.unflatten(0, (2, -1)) for part in posterior)
    with torch.no_grad():
        distance = kl(Gaussian(mean[0], log_variance[0]), Gaussian(mean[1], log_variance[1]))
        private = torch.zeros_like(distance, dtype=torch.bool)
        private.scatter_(-1, distance.topk(changed).indices, True)
    return Gaussian(
        torch.where(private, mean, mean.mean(0)).flatten(0, 1),
        torch.where(private, log_variance, log_variance.exp().mean(0).log()).flatten(0, 1),
    )
