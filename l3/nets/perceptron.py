"""This builds the multilayer perceptrons that many models use."""

from collections.abc import Callable
from itertools import pairwise

from torch import nn


def perceptron(
    *widths: int, activation: Callable[[], nn.Module] = nn.ReLU, dropout: float | None = None
) -> nn.Sequential:
    """Return linear layers through `widths`, with an activation after all but the last.

    A `dropout` of 0 still adds its layers, whose positions are part of a checkpoint's tensor keys.
    """
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        if layers:
            layers += [activation()] if dropout is None else [activation(), nn.Dropout(dropout)]
        layers.append(nn.Linear(inputs, outputs))
    return nn.Sequential(*layers)
