"""These are faster forms of the losses that are computed for every pixel."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


def binary_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Return each logit's loss against a fixed target in [0, 1].

    This equals `F.binary_cross_entropy_with_logits` with no reduction, which takes several times as
    long on a CPU.
    """
    return _BinaryCrossEntropy.apply(logits, targets)


class _BinaryCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor) -> Tensor:
        ctx.save_for_backward(logits, targets)
        softplus = logits.relu().sub_(logits.abs().sigmoid_().log_())
        return softplus.addcmul_(logits, targets, value=-1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        logits, targets = ctx.saved_tensors
        return logits.sigmoid().sub_(targets).mul_(gradient), None
