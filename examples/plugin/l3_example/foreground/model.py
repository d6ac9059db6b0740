"""The one model of `foreground`."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from l3.core.framing import Framing
from l3.data.labels import Annotations
from l3.methods.base import Inputs, Model, Portable
from l3.methods.rows import frames, map_batches
from l3.workspace import Workspace
from l3_example.foreground import SIDE, ColourSettings


class ColourModel(Model[ColourSettings]):
    """Ridge regression on each pixel's colour. It adapts by centring the colours anew."""

    input_size = SIDE
    centre: Tensor
    weights: Tensor

    def __init__(self, settings: ColourSettings, width: int, built_with: Any) -> None:
        super().__init__(settings, width, built_with)
        self.register_buffer("centre", torch.zeros(3))
        self.register_buffer("weights", torch.zeros(4))

    def fit(self, source: Inputs, supervision: Annotations, workspace: Workspace) -> None:
        self.adapt(source, workspace)
        gram = self.settings.ridge * torch.eye(4, device=workspace.device)
        moments = torch.zeros_like(self.weights)
        for index, frame in enumerate(frames(source, SIDE, workspace)):
            colours = self._colours(frame.to(workspace.device)).flatten(0, 1)
            signs = 2.0 * torch.from_numpy(supervision[index]).flatten().to(workspace.device) - 1
            gram, moments = gram + colours.T @ colours, moments + colours.T @ signs
        self.weights = torch.linalg.solve(gram, moments)

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        total = sum((frame / 255).mean((0, 1)) for frame in frames(target, SIDE, workspace))
        self.centre = torch.as_tensor(total / len(target)).to(workspace.device)

    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        rows = ((frame,) for frame in frames(inputs, SIDE, workspace))
        return map_batches(self.forward, rows, workspace)

    def portable(self) -> Portable:
        return Framing.whole(SIDE, "bilinear"), [self.forward]

    def forward(self, pixels: Tensor) -> Tensor:
        return self._colours(pixels) @ self.weights

    def _colours(self, pixels: Tensor) -> Tensor:
        return F.pad(pixels / 255 - self.centre, (0, 1), value=1)
