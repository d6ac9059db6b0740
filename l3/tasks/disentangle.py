"""Latents that each follow one factor, learnt from pairs of images that differ in two."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from l3.data.labels import Labels, numbers_of
from l3.methods.settings import AdaGvae
from l3.metrics.disentanglement import disentanglement_scores
from l3.tasks.base import TaskModule, finite
from l3.tasks.probe import Probe


class Disentangle(TaskModule):
    """Outputs are (N, latents) posterior means. A source without factors gets no probe."""

    def __init__(self, levels: dict[str, list[str]], settings: AdaGvae) -> None:
        super().__init__(levels, settings)
        self.probe = Probe(levels, settings.latents) if levels else None

    def supervision(self, labels: Labels) -> Tensor:
        return torch.from_numpy(labels.pairs)

    def fit(self, outputs: Callable[[], Tensor], labels: Labels) -> None:
        if self.probe:
            self.probe.fit(finite(outputs()), labels)

    def score(self, outputs: Tensor, labels: Labels, seed: int) -> dict[str, float]:
        factors = []
        for name in sorted(labels.levels):
            numbers = numbers_of(labels.levels[name])
            values = np.array(labels.levels[name]) if numbers is None else numbers
            factors.append(values[labels.column(name)])
        scores = disentanglement_scores(finite(outputs).numpy(), factors, seed)
        if self.probe and (accuracies := self.probe.accuracies(outputs, labels)):
            # A mean over only some of the source's factors would not compare with the source's.
            if len(accuracies) == len(self.levels):
                scores["probe"] = float(np.mean(list(accuracies.values())))
            scores |= {f"probe/{name}": value for name, value in accuracies.items()}
        return scores

    def describe(self, outputs: Tensor) -> list[dict[str, Any]]:
        read = self.probe.read(finite(outputs)) if self.probe else {}
        return [
            {"latents": latents, "factors": {name: values[row] for name, values in read.items()}}
            for row, latents in enumerate(finite(outputs).tolist())
        ]
