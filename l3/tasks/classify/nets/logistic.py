"""This is logistic regression by L-BFGS, which needs no seed or learning rate."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l3.nets.solvers import LBFGS

HEAD_GAIN = 10
"""A linear head converges in few steps if its input is scaled to this length."""
ITERATIONS = 50
USUAL_SPREAD = 2.0
"""One image's logits have about this standard deviation in a trained classifier."""


def normalised_temperature(logits: Tensor) -> Tensor:
    """Scale logits to the usual spread, since an imported head's confidence is arbitrary."""
    return logits * USUAL_SPREAD / logits.std(1).mean().clamp_min(1e-6)


class LinearHead(nn.Module):
    """This maps features to logits. Its tensors are buffers, so no optimiser changes them."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight.detach())
        self.register_buffer("bias", bias.detach())

    @classmethod
    def zeros(cls, width: int, classes: int) -> "LinearHead":
        return cls(torch.zeros(classes, width), torch.zeros(classes))

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(features, self.weight, self.bias)

    def copy_from(self, other: "LinearHead") -> None:
        self.load_state_dict(other.state_dict())

    @torch.enable_grad()
    def refitted(self, features: Tensor, targets: Tensor, penalty: float) -> "LinearHead":
        """Return a head fitted to (N, classes) `targets`, with all classes weighted equally.

        `penalty` weighs its squared distance from this one against the summed loss.
        """
        variances, centre = torch.var_mean(features, dim=0, correction=0)
        scale = HEAD_GAIN / variances.sum().sqrt().clamp_min(1e-6)
        sizes = targets.sum(0)
        targets = targets * sizes[sizes > 0].mean() / sizes.clamp_min(1e-6)
        points, start = scale * (features - centre), self(features)
        weight = torch.zeros_like(self.weight, requires_grad=True)
        bias = torch.zeros_like(self.bias, requires_grad=True)
        solver = LBFGS(
            [weight, bias], max_iter=ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            solver.zero_grad()
            logits = start + F.linear(points, weight, bias)
            size = HEAD_GAIN**2 * penalty * weight.square().sum() + bias.square().sum()
            total = (F.cross_entropy(logits, targets, reduction="sum") + size / 2) / len(points)
            total.backward()
            return total

        solver.step(loss)
        change = scale * weight.detach()
        return LinearHead(self.weight + change, self.bias + bias - change @ centre)
