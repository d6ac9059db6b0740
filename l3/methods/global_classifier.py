"""`source-only` for `classify`, which sees no masks and is not adapted."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l3.methods import settings as of
from l3.methods.backboned import BackboneModel
from l3.methods.base import Inputs
from l3.methods.loop import learn
from l3.methods.rows import Row, Table, map_batches
from l3.workspace import Workspace

HEAD_GAIN = 10
"""The length of a linear head's input, at which it trains in a few hundred steps."""


class GlobalClassifier(BackboneModel[of.GlobalClassifier]):
    """Logistic regression on the frozen backbone's global feature, with classes weighted alike."""

    centre: Tensor
    spread: Tensor

    def __init__(
        self, settings: of.GlobalClassifier, classes: int, built_with: dict[str, Any] | None
    ) -> None:
        super().__init__(settings, classes, built_with)
        self.register_buffer("centre", torch.zeros(self.backbone.width))
        self.register_buffer("spread", torch.ones(()))
        self.head = nn.Linear(self.backbone.width, classes)

    def fit(self, source: Inputs, supervision: Tensor, workspace: Workspace) -> None:
        table = Table(self._rows(source, workspace), len(source), workspace)
        variances, centre = torch.var_mean(table.columns[0], dim=0, correction=0)
        self.centre.copy_(centre)
        self.spread.copy_(variances.sum().sqrt().clamp_min(1e-6))
        counts = supervision.bincount()
        weights = len(source) / (counts.count_nonzero() * counts[supervision])
        # As a prior on the weights, the penalty gives way to a larger source.
        penalty = self.settings.penalty * HEAD_GAIN**2 / (2 * len(source))

        def loss(batch: Tensor) -> Tensor:
            logits = self._logits(*table[batch])
            errors = F.cross_entropy(logits, supervision[batch].to(logits.device), reduction="none")
            fit = (errors * weights[batch].to(logits.device)).mean()
            return fit + penalty * self.head.weight.square().sum()

        learn(self.parameters(), loss, len(source), self.settings, workspace)

    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        return map_batches(self._logits, self._rows(inputs, workspace), workspace)

    def _rows(self, inputs: Inputs, workspace: Workspace) -> Iterator[Row]:
        features = self.backbone.features(inputs, workspace)
        return ((F.normalize(pooled.float(), dim=0),) for pooled, _ in features)

    def _logits(self, features: Tensor) -> Tensor:
        return self.head(HEAD_GAIN * (features - self.centre) / self.spread)
