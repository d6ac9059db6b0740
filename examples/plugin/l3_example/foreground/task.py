"""What the labels of `foreground` mean, and how its outputs are scored."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from l3.data.labels import Annotations, Labels
from l3.tasks.base import TaskModule, finite


class Foreground(TaskModule):
    """Outputs are (N, SIDE, SIDE) maps that are positive on the object."""

    CHECKED = "overlap"
    BATCH = 16

    def supervision(self, labels: Labels) -> Annotations:
        return labels.annotations

    def condense(self, outputs: Tensor, labels: Labels) -> Tensor:
        """Keep only the sizes of each image's intersection and union."""
        found, true = finite(outputs) > 0, torch.from_numpy(np.stack(list(labels.annotations)))
        return torch.stack([(found & true).sum((1, 2)), (found | true).sum((1, 2))], dim=1)

    def each(self, outputs: Tensor, labels: Labels) -> dict[str, np.ndarray]:
        intersection, union = outputs.numpy().T
        return {"overlap": intersection / union.clip(1)}

    def score(self, outputs: Tensor, labels: Labels, seed: int) -> dict[str, float]:
        return {"overlap": float(self.each(outputs, labels)["overlap"].mean())}

    def describe(self, outputs: Tensor) -> list[dict[str, Any]]:
        return [{"area": area} for area in (finite(outputs) > 0).float().mean((1, 2)).tolist()]

    def exported(self, outputs: Tensor) -> dict[str, Tensor]:
        return {"maps": outputs.clone()}
