"""`l3` for `classify`: a token for each mask beside the global feature, and self-training."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l3.methods import settings as of
from l3.methods.backboned import BackboneModel
from l3.methods.base import Inputs
from l3.methods.loop import optimise
from l3.methods.rows import Row, Table, map_batches
from l3.nets.tokens import GEOMETRY, TokenPool, mask_tokens
from l3.workspace import Workspace


class TokenClassifier(BackboneModel[of.TokenClassifier]):
    def __init__(
        self, settings: of.TokenClassifier, classes: int, built_with: dict[str, Any] | None
    ) -> None:
        super().__init__(settings, classes, built_with)
        self.pool = TokenPool()
        self.head = nn.Linear(self.backbone.width + self.backbone.patch_width, classes)

    def fit(self, source: Inputs, supervision: Tensor, workspace: Workspace) -> None:
        table = Table(self._rows(source, workspace), len(source), workspace)
        self._train(table, supervision, self.settings.steps, "train", workspace)

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        table = Table(self._rows(target, workspace), len(target), workspace)
        guesses = self.predict(target, workspace).argmax(1)
        self._train(table, guesses, self.settings.adapt_steps, "adapt", workspace)

    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        return map_batches(self._logits, self._rows(inputs, workspace), workspace)

    def _train(
        self, table: Table, labels: Tensor, steps: int, stage: str, workspace: Workspace
    ) -> None:
        def loss(batch: Tensor) -> Tensor:
            return F.cross_entropy(self._logits(*table[batch]), labels[batch].to(workspace.device))

        optimise(
            self.parameters(),
            loss,
            len(labels),
            steps=steps,
            batch_size=self.settings.batch_size,
            learning_rate=self.settings.learning_rate,
            stage=stage,
            workspace=workspace,
        )

    def _logits(self, pooled: Tensor, tokens: Tensor, counts: Tensor) -> Tensor:
        parts = [F.normalize(pooled.float()), self.pool(tokens.float(), counts)]
        return self.head(10 * torch.cat(parts, dim=1))

    def _rows(self, inputs: Inputs, workspace: Workspace) -> Iterator[Row]:
        grid, slots = self.backbone.grid, self.settings.max_masks
        for index, (pooled, patches) in enumerate(self.backbone.features(inputs, workspace)):
            coverage = torch.from_numpy(inputs.masks(index).coverage(grid, grid))
            tokens = torch.zeros(slots, GEOMETRY + self.backbone.patch_width, dtype=torch.half)
            tokens[: len(coverage)] = mask_tokens(coverage, patches.float())
            yield pooled, tokens, torch.tensor(len(coverage))
