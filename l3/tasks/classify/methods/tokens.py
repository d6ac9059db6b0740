"""The method `l3` pools a token for each mask, and classifies by the nearest class prototype."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l3.core.framing import Framing
from l3.data.inputs import Inputs
from l3.methods.base import Portable
from l3.methods.loop import learn
from l3.methods.rows import PREDICTION_BATCH, Row, RowTable, map_batches
from l3.nets.transfer import take
from l3.tasks.classify.methods.base import Classifier
from l3.tasks.classify.nets.logistic import HEAD_GAIN
from l3.tasks.classify.nets.mask_tokens import GEOMETRY, TokenPool, mask_tokens
from l3.tasks.classify.nets.prototypes import Prototypes
from l3.tasks.classify.settings import TokenClassifierSettings
from l3.workspace import Workspace

TOKEN_WEIGHT = 0.5
"""The pooled tokens have this length beside the global feature, whose length is 1."""


class TokenClassifier(Classifier[TokenClassifierSettings]):
    """Without masks, the whole image is the only token."""

    def __init__(
        self, settings: TokenClassifierSettings, classes: int, built_with: dict[str, Any] | None
    ) -> None:
        super().__init__(settings, classes, built_with)
        self.pool = TokenPool(self.backbone.patch_width)
        self.prototypes = Prototypes(self.backbone.width + self.backbone.patch_width, classes)

    def fit(self, source: Inputs, supervision: Tensor, workspace: Workspace) -> None:
        table = RowTable(self._rows(source, workspace), len(source), workspace)
        labels = supervision.to(workspace.device)
        if self.settings.use_masks:
            self._learn_pool(table, labels, workspace)
        with torch.no_grad():
            batches = torch.arange(len(source)).split(PREDICTION_BATCH)
            self.prototypes.fit(torch.cat([self._embed(*table[b]) for b in batches]), labels)
        self.summary.fit(self.features(source, workspace), labels)

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        features = map_batches(self._embed, self._rows(target, workspace), workspace)
        self.prototypes.adapt(features.to(workspace.device), self.settings.self_training)

    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        def logits(*row: Tensor) -> Tensor:
            return self.prototypes(self._embed(*row))

        return map_batches(logits, self._rows(inputs, workspace), workspace)

    def portable(self) -> Portable:
        backbone = self.backbone
        model = backbone.load(torch.device("cpu"))

        def logits(frames: Tensor) -> Tensor:
            record = backbone.joined(*model.encode(model.normalised(frames))).float()
            patches = record[:, backbone.width :].unflatten(1, (-1, backbone.patch_width))
            # The one token has all of the pool's weight.
            looks = TOKEN_WEIGHT * F.normalize(patches.mean(1).half().float())
            return self.prototypes(torch.cat([F.normalize(record[:, : backbone.width]), looks], 1))

        return Framing.whole(self.input_size, "bicubic"), [logits]

    def _learn_pool(self, table: RowTable, labels: Tensor, workspace: Workspace) -> None:
        """Train the pool through a temporary head that sees only the tokens.

        With the global feature too, there would be no error left to learn from.
        """
        head = nn.Linear(self.backbone.patch_width, len(self.prototypes.means)).to(labels.device)

        def loss(batch: Tensor) -> Tensor:
            _, tokens, counts = table[batch]
            logits = head(HEAD_GAIN * self.pool(tokens.float(), counts))
            return F.cross_entropy(logits, take(labels, batch))

        learn(
            [*self.pool.parameters(), *head.parameters()],
            loss,
            len(labels),
            self.settings,
            workspace,
            weight_decay=1.0,
        )

    def _embed(self, pooled: Tensor, tokens: Tensor, counts: Tensor) -> Tensor:
        parts = [F.normalize(pooled.float()), TOKEN_WEIGHT * self.pool(tokens.float(), counts)]
        return torch.cat(parts, dim=1)

    def _rows(self, inputs: Inputs, workspace: Workspace) -> Iterator[Row]:
        grid = self.backbone.grid
        slots = 1 + (self.settings.max_masks if self.settings.use_masks else 0)
        for index, (pooled, patches) in enumerate(self.backbone.features(inputs, workspace)):
            coverage = torch.ones(1, grid, grid)
            if self.settings.use_masks:
                masks = torch.from_numpy(inputs.masks(index).coverage(grid, grid))
                coverage = torch.cat([coverage, masks])
            tokens = torch.zeros(slots, GEOMETRY + self.backbone.patch_width, dtype=torch.half)
            tokens[: len(coverage)] = mask_tokens(coverage, patches.float())
            yield pooled, tokens, torch.tensor(len(coverage))
