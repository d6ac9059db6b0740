"""The L3 paper imitates a larger shift with the forward process of DDIM (Song et al. 2021)."""

import torch
from torch import Tensor

from l3.core.settings import MAX_NOISE

_BETAS = torch.linspace(1e-4, 0.02, MAX_NOISE, dtype=torch.float64)


def signal_share(step: int) -> float:
    return float((1 - _BETAS[:step]).prod())


def diffused(standardised: Tensor, step: int, digest: str) -> Tensor:
    """Add this step's noise. It is seeded by `digest`, so an image always gets the same."""
    generator = torch.Generator().manual_seed(int(digest[:15], 16))
    noise, share = torch.randn(standardised.shape, generator=generator), signal_share(step)
    return share**0.5 * standardised + (1 - share) ** 0.5 * noise
