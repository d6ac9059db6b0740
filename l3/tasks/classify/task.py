"""This scores and describes a classifier's outputs. Datasets' classes are matched by name."""

from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor

from l3.core.outcomes import Verdict
from l3.data.inputs import Inputs
from l3.data.labels import LABEL, Labels
from l3.methods.base import Model
from l3.metrics.intervals import Floats, Interval, of_share
from l3.tasks.base import TaskModule, finite
from l3.tasks.classify.confusion import Confusion
from l3.tasks.classify.methods.linear import LinearClassifier
from l3.tasks.classify.nets.grad_cam import grad_cam
from l3.tasks.classify.verdict.judging import verdict_on
from l3.workspace import Workspace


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
        right = self.each(outputs, labels)["accuracy"]
        _, classes = np.unique(labels.column(LABEL), return_inverse=True)
        recalls = np.bincount(classes, right) / np.bincount(classes)
        return {"accuracy": float(right.mean()), "balanced_accuracy": float(recalls.mean())}

    def each(self, outputs: Tensor, labels: Labels) -> dict[str, Floats]:
        given = finite(outputs).argmax(dim=1).numpy()
        return {"accuracy": 1.0 * (given == labels.matched(LABEL, self.levels[LABEL]))}

    def intervals(
        self, outputs: Tensor, labels: Labels, scores: dict[str, float]
    ) -> dict[str, Interval]:
        found = super().intervals(outputs, labels, scores)
        if (balanced := scores.get("balanced_accuracy")) is not None:
            # Images of small classes weigh more, which lowers the effective sample size.
            sizes = np.unique(labels.column(LABEL), return_counts=True)[1]
            found["balanced_accuracy"] = of_share(balanced, len(sizes) ** 2 / (1 / sizes).sum())
        return found

    def confusion(self, outputs: Tensor, labels: Labels) -> Confusion:
        known, in_dataset = self.levels[LABEL], labels.levels[LABEL]
        present = (in_dataset[code] for code in np.unique(labels.column(LABEL)))
        names = list(dict.fromkeys([*known, *present]))
        counts = np.zeros((len(names), len(known)), np.int64)
        np.add.at(counts, (labels.matched(LABEL, names), finite(outputs).argmax(dim=1).numpy()), 1)
        return Confusion(names, counts)

    def details(self, outputs: Tensor, labels: Labels) -> dict[str, Any]:
        confusion = self.confusion(outputs, labels)
        counts, warnings = confusion.counts.tolist(), confusion.warnings
        return {"classes": confusion.per_class(), "confusion": counts, "warnings": warnings}

    def describe(self, outputs: Tensor) -> list[dict[str, Any]]:
        names = self.levels[LABEL]
        best, shares = finite(outputs).argmax(1).tolist(), outputs.double().softmax(1).tolist()
        return [
            {
                "label": names[place],
                "confidence": own[place],
                "probabilities": dict(zip(names, own, strict=True)),
                "logits": logits,
            }
            for place, own, logits in zip(best, shares, outputs.tolist(), strict=True)
        ]

    def explain(
        self, model: Model, image: Image, label: str, workspace: Workspace
    ) -> dict[str, Any]:
        assert isinstance(model, LinearClassifier)
        backbone, place = model.pretrained(workspace.device), self.levels[LABEL].index(label)
        return {"grad_cam": grad_cam(backbone, model.readout, image, place).tolist()}

    def judge(
        self, before: Model, after: Model, target: Inputs, workspace: Workspace
    ) -> Verdict | None:
        return verdict_on(before, after, target, workspace)

    def exported(self, outputs: Tensor) -> dict[str, Tensor]:
        return {"logits": outputs.clone(), "probabilities": outputs.softmax(1)}

    @property
    def export_properties(self) -> dict[str, Any]:
        return {"classes": self.levels[LABEL]}
