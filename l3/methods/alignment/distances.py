"""Losses that are low when two domains' embeddings look alike."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l3.resuming import Schedule, Stateful

ONE_KERNEL = (0.5,)
FIVE_KERNELS = (0.125, 0.25, 0.5, 1.0, 2.0)


def mmd(source: Tensor, target: Tensor, widths: Sequence[float]) -> Tensor:
    """The squared maximum mean discrepancy, summed over Gaussian kernels.

    Widths are shares of the joint batch's mean squared distance.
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
    """Deep CORAL's distance between covariances."""
    return (source.T.cov() - target.T.cov()).square().mean() / 4


def norm_gap(embedded: Tensor, radius: float) -> Tensor:
    """HAFN's: the mean is taken before squaring."""
    return (embedded.norm(dim=1).mean() - radius).square()


def rising_strengths(steps: int) -> Schedule[float]:
    """From 0 towards 1, one for each step: embeddings that know nothing yet align at random."""
    return Schedule(lambda step: math.tanh(5 * step / steps))


def reversed_gradient(values: Tensor, strength: float) -> Tensor:
    """The same values, with a gradient that is turned round and scaled."""
    return values.detach() - strength * (values - values.detach())


def domain_loss(source_logits: Tensor, target_logits: Tensor) -> Tensor:
    return (F.softplus(-source_logits).mean() + F.softplus(target_logits).mean()) / 2


def discriminator(width: int) -> nn.Sequential:
    layers = [nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(width, 1))


class Critic:
    """ADDA's discriminator. It has its own optimiser: one that lags sends the encoder astray."""

    RATE = 1e-3

    def __init__(self, width: int, device: torch.device) -> None:
        self._network = discriminator(width).to(device)
        self._optimiser = torch.optim.Adam(
            self._network.parameters(), self.RATE, betas=(0.5, 0.999)
        )

    @property
    def kept(self) -> list[Stateful]:
        return [self._network, self._optimiser]

    def passing_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        """Learns from one batch, and then says how poorly `fake` passes for `real`."""
        self._optimiser.zero_grad()
        domain_loss(self._network(real), self._network(fake.detach())).backward()
        self._optimiser.step()
        return F.softplus(-self._network(fake)).mean()
