"""This measures how far a target's latents lie from the source's. It reads no labels."""

import torch
from torch import Tensor, nn

from l3.core.privacy import concealed_covariance


class LatentSpread(nn.Module):
    """This keeps the source latents' mean and covariance, or only variances for a small source."""

    mean: Tensor
    covariance: Tensor

    def __init__(self, latents: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(latents, dtype=torch.float64))
        self.register_buffer("covariance", torch.eye(latents, dtype=torch.float64))

    def fit(self, latents: Tensor) -> None:
        self.mean.copy_(latents.double().mean(dim=0))
        covariance = latents.double().T.cov(correction=0).view_as(self.covariance).numpy()
        self.covariance.copy_(torch.from_numpy(concealed_covariance(covariance, len(latents))))

    def distance(self, latents: Tensor) -> float:
        """Return the Fréchet distance between the two Gaussians, over the source's own spread."""
        mean, covariance = latents.double().mean(dim=0), latents.double().T.cov(correction=0)
        if not self.covariance.triu(1).any():
            covariance = latents.double().var(dim=0, correction=0).diag()
        shared = torch.linalg.eigvals(self.covariance @ covariance).real.clamp_min(0).sqrt().sum()
        total = self.covariance.trace()
        squared = (mean - self.mean).square().sum() + total + covariance.trace() - 2 * shared
        return (squared.clamp_min(0) / total.clamp_min(1e-12)).sqrt().item()
