"""What a VAE's latents learn from, besides reconstruction: the paper's "intrinsic relations"."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from l3.methods.latents.ada_gvae import Gaussian, average_shared, pair_rows, prior_kl
from l3.methods.latents.settings import AdaGvaeSettings, LabelledVaeSettings
from l3.methods.settings import Training

CONCEPT_NOISE = 0.001**0.5


class LatentObjective(ABC):
    """A batch is some rows of the task's supervision."""

    latents: int

    def images(self, supervision: Tensor, batch: Tensor) -> Tensor:
        return batch

    def count(self, supervision: Tensor, images: int) -> int:
        return images

    @abstractmethod
    def learn(
        self, posterior: Gaussian, supervision: Tensor, batch: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The latents to decode, and a loss."""


class BetaVaeObjective(LatentObjective):
    """β-VAE (Higgins et al. 2017)."""

    def __init__(self, settings: AdaGvaeSettings) -> None:
        self.latents, self._beta = settings.latents, settings.beta

    def learn(
        self, posterior: Gaussian, supervision: Tensor, batch: Tensor
    ) -> tuple[Tensor, Tensor]:
        return posterior.sample(), self._beta * prior_kl(posterior)


class AdaGvaeObjective(LatentObjective):
    """Ada-GVAE."""

    def __init__(self, settings: AdaGvaeSettings) -> None:
        self.latents, self._beta = settings.latents, settings.beta

    def images(self, supervision: Tensor, batch: Tensor) -> Tensor:
        return pair_rows(supervision[batch])

    def count(self, supervision: Tensor, images: int) -> int:
        return len(supervision)

    def learn(
        self, posterior: Gaussian, supervision: Tensor, batch: Tensor
    ) -> tuple[Tensor, Tensor]:
        shared = average_shared(posterior)
        return shared.sample(), self._beta * prior_kl(shared)


class SupervisedObjective(LatentObjective):
    """CausalVAE (Yang et al. 2021): the prior of each latent is centred on its label."""

    def __init__(self, settings: LabelledVaeSettings, width: int) -> None:
        self.latents, self._weight = width, settings.label_weight

    def learn(
        self, posterior: Gaussian, supervision: Tensor, batch: Tensor
    ) -> tuple[Tensor, Tensor]:
        mean = posterior.mean
        distance = (mean - supervision[batch].to(mean.device)).square().sum(dim=1).mean() / 2
        return mean + CONCEPT_NOISE * torch.randn_like(mean), self._weight * distance


def latent_objective(settings: Training, width: int) -> LatentObjective:
    if isinstance(settings, LabelledVaeSettings):
        return SupervisedObjective(settings, width)
    assert isinstance(settings, AdaGvaeSettings)
    return AdaGvaeObjective(settings) if settings.PAIRED else BetaVaeObjective(settings)
