"""The parts that run on a worker."""

from typing import Any

import torch
from scipy.stats import spearmanr
from torch import Tensor

from l3.data.labels import Labels
from l3.methods.base import Inputs, Model
from l3.methods.rows import frames
from l3.tasks.regress import Regress
from l3.workspace import Workspace
from l3_example import MeanColourSettings


class MeanColour(Model[MeanColourSettings]):
    """Ridge regression on the colours of a coarse grid. It adapts by centring them anew."""

    centre: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self, settings: MeanColourSettings, width: int, built_with: Any) -> None:
        super().__init__(settings, width, built_with)
        self.input_size = settings.grid
        self.register_buffer("centre", torch.zeros(3 * settings.grid**2))
        self.register_buffer("weights", torch.zeros(3 * settings.grid**2, width))
        self.register_buffer("bias", torch.zeros(width))

    def fit(self, source: Inputs, supervision: Tensor, workspace: Workspace) -> None:
        self.adapt(source, workspace)
        colours, wanted = self._centred(source, workspace), supervision.to(workspace.device)
        ridge = colours.T @ colours + 0.01 * torch.eye(len(self.centre), device=workspace.device)
        self.weights, self.bias = torch.linalg.solve(ridge, colours.T @ wanted), wanted.mean(0)

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        self.centre += self._centred(target, workspace).mean(0)

    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        return (self._centred(inputs, workspace) @ self.weights + self.bias).cpu()

    def _centred(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        grids = torch.stack(list(frames(inputs, self.input_size, workspace)))
        return grids.flatten(1).to(workspace.device) / 255 - self.centre


class Rank(Regress):
    """As `regress`, but scored also on whether the images come in the right order."""

    def score(self, outputs: Tensor, labels: Labels, seed: int) -> dict[str, float]:
        assert labels.values is not None
        columns = zip(self.values(outputs).T, labels.values.T, strict=True)
        order = min(float(spearmanr(given, true).statistic) for given, true in columns)
        return super().score(outputs, labels, seed) | {"spearman": order}
