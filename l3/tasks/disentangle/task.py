"""This task learns a latent for each factor, from pairs of images that differ in two factors."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from l3.data.formats.tables import column_name
from l3.data.labels import Labels, numbers_of
from l3.methods.latents.settings import AdaGvaeSettings
from l3.metrics.disentanglement import disentanglement_scores
from l3.metrics.intervals import Floats
from l3.metrics.probe import Probe
from l3.metrics.shift import LatentSpread
from l3.tasks.base import TaskModule, finite
from l3.workspace import Workspace


class Disentangle(TaskModule):
    """Outputs are (N, latents) posterior means. A source without factors gets no probe."""

    CHECKED = "probe"
    spread: LatentSpread

    def __init__(self, levels: dict[str, list[str]], settings: AdaGvaeSettings) -> None:
        super().__init__(levels, settings)
        self.probe = Probe(levels, settings.latents) if levels else None
        self.spread = LatentSpread(settings.latents)
        self._appearance = set(map(column_name, settings.appearance))

    def supervision(self, labels: Labels) -> Tensor:
        return torch.from_numpy(labels.pairs)

    def fit(self, outputs: Callable[[], Tensor], labels: Labels, workspace: Workspace) -> None:
        latents = finite(outputs())
        self.spread.fit(latents)
        if self.probe:
            self.probe.fit(latents, labels)

    def score(self, outputs: Tensor, labels: Labels, seed: int) -> dict[str, float]:
        def scores_of(names: Iterable[str]) -> dict[str, float]:
            factors = [_values(labels, name) for name in sorted(names)]
            return disentanglement_scores(finite(outputs).numpy(), factors, seed)

        names = labels.levels.keys()
        scores = scores_of(names) | (self.probe.scores(outputs, labels) if self.probe else {})
        groups = {"geometry": names - self._appearance, "appearance": names & self._appearance}
        for group, members in groups.items() if all(groups.values()) else ():
            scores |= {f"{name}/{group}": value for name, value in scores_of(members).items()}
        return scores

    def each(self, outputs: Tensor, labels: Labels) -> dict[str, Floats]:
        return self.probe.each(finite(outputs), labels) if self.probe else {}

    def describe(self, outputs: Tensor) -> list[dict[str, Any]]:
        read = self.probe.read(finite(outputs)) if self.probe else {}
        return [
            {"latents": latents, "factors": {name: values[row] for name, values in read.items()}}
            for row, latents in enumerate(finite(outputs).tolist())
        ]


def _values(labels: Labels, name: str) -> np.ndarray:
    numbers = numbers_of(labels.levels[name])
    return (np.array(labels.levels[name]) if numbers is None else numbers)[labels.column(name)]
