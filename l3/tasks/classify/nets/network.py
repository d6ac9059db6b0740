"""This is the network that the published methods train on a backbone's features."""

import torch
from torch import Tensor, nn

from l3.tasks.classify.nets.logistic import LinearHead

BOTTLENECK = 256
DROPOUT = 0.5
FEWEST_IMAGES = 4 * BOTTLENECK
"""After training on fewer images the network is cleared, since it could give them away."""


class Network(nn.Module):
    """A bottleneck and batch normalisation lead to a head.

    With no ReLU, all fold into one layer.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(()))
        self.bottleneck = nn.Linear(width, BOTTLENECK, bias=False)
        self.norm = nn.BatchNorm1d(BOTTLENECK)
        self.head = nn.Linear(BOTTLENECK, classes)

    @property
    def below_head(self) -> list[nn.Parameter]:
        return [*self.bottleneck.parameters(), *self.norm.parameters()]

    @property
    def is_cleared(self) -> bool:
        return not self.spread

    def clear(self) -> None:
        for tensor in self.state_dict().values():
            tensor.zero_()

    def reset(self) -> None:
        """Start again from random weights."""
        self.load_state_dict(Network(len(self.centre), self.head.out_features).state_dict())

    def standardise(self, features: Tensor) -> None:
        variances, self.centre = torch.var_mean(features, dim=0, correction=0)
        self.spread = variances.mean().sqrt().clamp_min(1e-6)

    def scaled(self, features: Tensor) -> Tensor:
        return (features - self.centre) / self.spread

    def embed(self, features: Tensor) -> Tensor:
        values = self.scaled(features)
        if self.training:
            # This is several times faster on a CPU than torch's own dropout.
            values = values * (torch.rand_like(values) >= DROPOUT) / (1 - DROPOUT)
        return self.norm(self.bottleneck(values))

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.embed(features))

    @torch.no_grad()
    def embed_eval(self, features: Tensor) -> Tensor:
        """Return `embed` in evaluation mode, even in the middle of training."""
        training = self.training
        embedded = self.eval().embed(features)
        self.train(training)
        return embedded

    @torch.no_grad()
    def folded(self) -> LinearHead:
        """Return the one linear layer that equals the network in evaluation mode."""
        assert self.norm.running_var is not None
        gains = self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()
        weight = (self.head.weight * gains) @ self.bottleneck.weight / self.spread
        at_centre = self.head(self.embed_eval(self.centre[None]))[0]
        return LinearHead(weight, at_centre - weight @ self.centre)
