"""One class for each image. Classes are matched between datasets by name."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from l3.data.labels import LABEL, Labels
from l3.metrics.confusion import Confusion
from l3.tasks.base import TaskModule, finite


class Classify(TaskModule):
    """Outputs are (N, classes) logits."""

    @property
    def width(self) -> int:
        return len(self.levels[LABEL])

    def supervision(self, labels: Labels) -> Tensor:
        return torch.from_numpy(labels.matched(LABEL, self.levels[LABEL]))

    def score(self, outputs: Tensor, labels: Labels, seed: int) -> dict[str, float]:
        """An image of a class that the source lacks counts as wrong."""
        labels.check_comparable(self.levels)
        right = finite(outputs).argmax(dim=1).numpy() == labels.matched(LABEL, self.levels[LABEL])
        _, classes = np.unique(labels.column(LABEL), return_inverse=True)
        recalls = np.bincount(classes, right) / np.bincount(classes)
        return {"accuracy": float(right.mean()), "balanced_accuracy": float(recalls.mean())}

    def confusion(self, outputs: Tensor, labels: Labels) -> Confusion:
        known, theirs = self.levels[LABEL], labels.levels[LABEL]
        present = (theirs[code] for code in np.unique(labels.column(LABEL)))
        names = list(dict.fromkeys([*known, *present]))
        counts = np.zeros((len(names), len(known)), np.int64)
        np.add.at(counts, (labels.matched(LABEL, names), finite(outputs).argmax(dim=1).numpy()), 1)
        return Confusion(names, counts)

    def describe(self, outputs: Tensor) -> list[dict[str, Any]]:
        names = self.levels[LABEL]
        best = finite(outputs).argmax(dim=1).tolist()
        return [
            {
                "label": names[place],
                "confidence": shares[place],
                "probabilities": dict(zip(names, shares, strict=True)),
            }
            for place, shares in zip(best, outputs.double().softmax(dim=1).tolist(), strict=True)
        ]
