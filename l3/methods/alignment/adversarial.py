"""These are the domain discriminator that DANN and ADDA share, and ADDA's loss."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l3.nets.perceptron import perceptron
from l3.nets.solvers import Adam
from l3.nets.transfer import take
from l3.resuming import Stateful

DISCRIMINATOR_LEARNING_RATE = 1e-3


def domain_discriminator(width: int) -> nn.Sequential:
    """Return a network that gives an embedding one logit, which is positive for the source."""
    return perceptron(width, width, width, 1)


def domain_loss(source_logits: Tensor, target_logits: Tensor) -> Tensor:
    """Return the discriminator's binary cross-entropy, with both domains weighted equally."""
    return (F.softplus(-source_logits).mean() + F.softplus(target_logits).mean()) / 2


def reversed_gradient(values: Tensor, strength: float) -> Tensor:
    """Return the same values, with their gradient negated and scaled by `strength`."""
    return values.detach() - strength * (values - values.detach())


class AddaLoss:
    """ADDA (Tzeng et al. 2017) trains an encoder until its target embeddings look like source ones.

    The discriminator has its own optimiser, because one that lags behind misleads the encoder.
    """

    def __init__(self, width: int, device: torch.device) -> None:
        self._discriminator = domain_discriminator(width).to(device)
        self._optimiser = Adam(
            self._discriminator.parameters(), DISCRIMINATOR_LEARNING_RATE, betas=(0.5, 0.999)
        )

    @property
    def kept(self) -> list[Stateful]:
        """The state that must be saved for adaptation to be resumed."""
        return [self._discriminator, self._optimiser]

    def __call__(
        self, source_embeddings: Tensor, embed_target: Callable[[Tensor], Tensor], batch: Tensor
    ) -> Tensor:
        """Train the discriminator on a batch of target indices, then return the encoder's loss."""
        source = take(source_embeddings, torch.randint(len(source_embeddings), batch.shape))
        target = embed_target(batch)
        self._optimiser.zero_grad()
        domain_loss(self._discriminator(source), self._discriminator(target.detach())).backward()
        self._optimiser.step()
        return F.softplus(-self._discriminator(target)).mean()
