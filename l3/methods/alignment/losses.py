"""These losses align two domains' embeddings, for the methods that train on both at once."""

import math

import torch
from torch import Tensor, nn

from l3.methods.alignment import distances
from l3.methods.alignment.adversarial import domain_discriminator, domain_loss, reversed_gradient
from l3.methods.alignment.settings import AlignmentSettings, LossName, RadiusSettings
from l3.resuming import Schedule


class AlignmentLoss(nn.Module):
    """An alignment loss is added to a task's loss. A subclass implements `forward`.

    `forward` takes each domain's embeddings, and a strength that rises from 0 towards 1 over the
    training. It starts at 0 because untrained embeddings would be aligned at random.
    """

    def __init__(self, settings: AlignmentSettings, width: int) -> None:
        super().__init__()
        self.strengths = Schedule(lambda step: math.tanh(5 * step / settings.steps))
        self._weight = settings.domain_weight

    def step(self, source: Tensor, target: Tensor) -> Tensor:
        """Return the weighted loss for the next training step, and advance the schedule."""
        return self._weight * self(source, target, next(self.strengths))


class DdcLoss(AlignmentLoss):
    """DDC (Tzeng et al. 2014) is MMD with one kernel, which is Gaussian as in the DCDAN paper."""

    KERNELS: tuple[float, ...] = distances.ONE_KERNEL

    def forward(self, source: Tensor, target: Tensor, strength: float) -> Tensor:
        return strength * distances.mmd(source, target, self.KERNELS)


class DanLoss(DdcLoss):
    """DAN (Long et al. 2015) is MMD with several kernels."""

    KERNELS = distances.FIVE_KERNELS


class CoralLoss(AlignmentLoss):
    """Deep CORAL (Sun and Saenko 2016) matches the two domains' covariances."""

    def forward(self, source: Tensor, target: Tensor, strength: float) -> Tensor:
        return strength * distances.coral(source, target)


class HafnLoss(AlignmentLoss):
    """HAFN (Xu et al. 2019) draws the mean norm of each domain's embeddings to one radius."""

    def __init__(self, settings: AlignmentSettings, width: int) -> None:
        super().__init__(settings, width)
        assert isinstance(settings, RadiusSettings)
        self._radius = settings.radius

    def forward(self, source: Tensor, target: Tensor, strength: float) -> Tensor:
        of_source, of_target = (distances.norm_distance(x, self._radius) for x in (source, target))
        return strength * (of_source + of_target)


class DannLoss(AlignmentLoss):
    """DANN (Ganin and Lempitsky 2015) reverses the gradient of a domain discriminator.

    An encoder that does not normalise its output needs `layer_norm`. Without it, its embeddings
    would grow without end to raise the discriminator's loss.
    """

    def __init__(self, settings: AlignmentSettings, width: int, layer_norm: bool = False) -> None:
        super().__init__(settings, width)
        self.norm = nn.LayerNorm(width) if layer_norm else nn.Identity()
        self.discriminator = domain_discriminator(width)

    def forward(self, source: Tensor, target: Tensor, strength: float) -> Tensor:
        both = reversed_gradient(torch.cat([source, target]), strength).float()
        return domain_loss(*self.discriminator(self.norm(both)).chunk(2))


LOSSES: dict[LossName, type[AlignmentLoss]] = {
    "ddc": DdcLoss,
    "dan": DanLoss,
    "coral": CoralLoss,
    "hafn": HafnLoss,
    "dann": DannLoss,
}


def alignment_loss(settings: AlignmentSettings, width: int) -> AlignmentLoss:
    """Return the loss that the settings class names, for embeddings of this width."""
    return LOSSES[settings.LOSS](settings, width)
