"""The losses by which a method that trains beside its target makes the two domains alike."""

import torch
from torch import Tensor, nn

from l3.methods.alignment import distances as alignment
from l3.methods.alignment.settings import AlignmentSettings, RadiusSettings


class Gap(nn.Module):
    """`forward` takes both domains' embeddings, and a strength that rises from 0 to 1."""

    def __init__(self, settings: AlignmentSettings, width: int) -> None:
        super().__init__()
        self.strengths = alignment.rising_strengths(settings.steps)
        self._weight = settings.domain_weight

    def loss(self, ours: Tensor, theirs: Tensor) -> Tensor:
        """The next step's."""
        return self._weight * self(ours, theirs, next(self.strengths))


class Ddc(Gap):
    """Tzeng et al. 2014, with the Gaussian kernel that the DCDAN paper gives it."""

    KERNELS: tuple[float, ...] = alignment.ONE_KERNEL

    def forward(self, ours: Tensor, theirs: Tensor, strength: float) -> Tensor:
        return strength * alignment.mmd(ours, theirs, self.KERNELS)


class Dan(Ddc):
    """Long et al. 2015."""

    KERNELS = alignment.FIVE_KERNELS


class Coral(Gap):
    """Sun and Saenko 2016."""

    def forward(self, ours: Tensor, theirs: Tensor, strength: float) -> Tensor:
        return strength * alignment.coral(ours, theirs)


class Hafn(Gap):
    """Xu et al. 2019."""

    def __init__(self, settings: RadiusSettings, width: int) -> None:
        super().__init__(settings, width)
        self._radius = settings.radius

    def forward(self, ours: Tensor, theirs: Tensor, strength: float) -> Tensor:
        gaps = alignment.norm_gap(ours, self._radius) + alignment.norm_gap(theirs, self._radius)
        return strength * gaps


class Dann(Gap):
    """Ganin and Lempitsky 2015."""

    def __init__(self, settings: AlignmentSettings, width: int) -> None:
        super().__init__(settings, width)
        self.critic = alignment.discriminator(width)

    def forward(self, ours: Tensor, theirs: Tensor, strength: float) -> Tensor:
        turned = alignment.reversed_gradient(torch.cat([ours, theirs]), strength)
        return alignment.domain_loss(*self.critic(turned).chunk(2))
