"""These objectives shape a VAE's latents. The L3 paper calls them "intrinsic relations"."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from l3.methods.latents.ada_gvae import Gaussian, average_shared, pair_rows, prior_kl
from l3.methods.latents.settings import AdaGvaeSettings, LabelledVaeSettings
from l3.methods.settings import Training
from l3.nets.transfer import send

CONCEPT_NOISE = 0.001**0.5
"""Supervised latents get noise with this standard deviation before they are decoded."""


class LatentObjective(ABC):
    """An objective is the part of a VAE's loss that is not reconstruction.

    A `batch` holds the indices of samples, and a sample is an image or a pair of images.
    """

    latents: int

    def images(self, supervision: Tensor, batch: Tensor) -> Tensor:
        """Return the indices of the images in a batch of samples."""
        return batch

    def count(self, supervision: Tensor, images: int) -> int:
        """Return the number of samples in a dataset of this many images."""
        return images

    @abstractmethod
    def learn(
        self, posterior: Gaussian, supervision: Tensor, batch: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the latents to decode, and this objective's loss."""


class BetaVaeObjective(LatentObjective):
    """β-VAE (Higgins et al. 2017) weights the KL term, and uses no supervision."""

    def __init__(self, settings: AdaGvaeSettings) -> None:
        self.latents, self._beta = settings.latents, settings.beta

    def learn(
        self, posterior: Gaussian, supervision: Tensor, batch: Tensor
    ) -> tuple[Tensor, Tensor]:
        return posterior.sample(), self._beta * prior_kl(posterior)


class AdaGvaeObjective(LatentObjective):
    """Ada-GVAE learns from pairs of images, which share most of their latents."""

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
    """CausalVAE (Yang et al. 2021) centres the prior of each latent on its label."""

    def __init__(self, settings: LabelledVaeSettings, width: int) -> None:
        self.latents, self._weight = width, settings.label_weight

    def learn(
        self, posterior: Gaussian, supervision: Tensor, batch: Tensor
    ) -> tuple[Tensor, Tensor]:
        mean = posterior.mean
        distance = (mean - send(supervision[batch], mean.device)).square().sum(dim=1).mean() / 2
        return mean + CONCEPT_NOISE * torch.randn_like(mean), self._weight * distance


def latent_objective(settings: Training, width: int) -> LatentObjective:
    """Return the objective that the settings call for."""
    if isinstance(settings, LabelledVaeSettings):
        return SupervisedObjective(settings, width)
    assert isinstance(settings, AdaGvaeSettings)
    return AdaGvaeObjective(settings) if settings.PAIRED else BetaVaeObjective(settings)
