"""This is `l3-paper` for classification, on a backbone's features."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l3.data.inputs import Inputs
from l3.methods.loop import learn
from l3.methods.paper.look import CELLS, FUSED, WIDTH, Look, LookFeatures, mlp
from l3.methods.paper.training import (
    LOOK_DECODERS,
    feature_learning_loss,
    feature_leverage_loss,
    leverage,
    with_masks,
)
from l3.methods.rows import Row, RowTable, map_batches
from l3.nets.precision import fast_precision
from l3.nets.transfer import send
from l3.tasks.classify.methods.base import Classifier
from l3.tasks.classify.settings import PaperClassifierSettings
from l3.workspace import Workspace


class PaperClassifier(Classifier[PaperClassifierSettings]):
    """Backbone features are the raw input, and a feed-forward network gives â, as in A.2.3.

    Distances are averaged, since their sums would drown the classes' cross-entropy.
    """

    def __init__(
        self, settings: PaperClassifierSettings, classes: int, built_with: dict[str, Any] | None
    ) -> None:
        super().__init__(settings, classes, built_with)
        raw = self.backbone.width + self.backbone.patch_width
        self.look = Look(settings, mlp(raw, WIDTH), mlp(WIDTH, raw), mlp(WIDTH, raw))
        self.feed_forward = mlp(FUSED, FUSED)
        self.head = nn.Linear(FUSED, classes)

    def fit(self, source: Inputs, supervision: Tensor, workspace: Workspace) -> None:
        table = RowTable(self._rows(source, workspace), len(source), workspace)

        def loss(batch: Tensor) -> Tensor:
            with fast_precision(workspace.device):
                raw, seen = self._see(*table[batch])
                restored = self.feed_forward(seen.final)
                classes = F.cross_entropy(self.head(restored), send(supervision[batch], raw.device))
                return feature_learning_loss(self.look, raw, seen, restored) + classes

        learn(self.parameters(), loss, len(source), self.settings, workspace)
        self.summary.fit(self.features(source, workspace), supervision)

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        table = RowTable(self._rows(target, workspace), len(target), workspace)

        def loss(batch: Tensor) -> Tensor:
            with fast_precision(workspace.device):
                raw, seen = self._see(*table[batch])
                return feature_leverage_loss(self.look, raw, seen, self.settings.align)

        leverage(self, self.look, loss, len(target), workspace)

    @property
    def decoder_parts(self) -> tuple[str, ...]:
        return LOOK_DECODERS

    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        def logits(*row: Tensor) -> Tensor:
            return self.head(self.feed_forward(self._see(*row)[1].final))

        return map_batches(logits, self._rows(inputs, workspace), workspace)

    def _rows(self, inputs: Inputs, workspace: Workspace) -> Iterator[Row]:
        cells = (self._cells(*features) for features in self.backbone.features(inputs, workspace))
        return with_masks(cells, inputs, self.settings.max_masks)

    def _cells(self, pooled: Tensor, patches: Tensor) -> Tensor:
        """Return a 4 by 4 map of patch features, with the global feature joined to each cell."""
        grid = patches.float().T.unflatten(1, (self.backbone.grid, -1))
        cells = F.adaptive_avg_pool2d(grid, int(CELLS**0.5)).flatten(1).T
        parts = (cells, pooled.float().expand(CELLS, -1))
        return torch.cat([F.layer_norm(part, part.shape[1:]) for part in parts], dim=1).half()

    def _see(self, cells: Tensor, planes: Tensor, counts: Tensor) -> tuple[Tensor, LookFeatures]:
        raw = cells.float()
        return raw, self.look(raw, planes, counts)
