"""In `l3-paper`, Look's final feature is MCAN's visual input, as in appendix A.2.3."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from l3.data.inputs import Inputs
from l3.errors import InvalidDataset
from l3.methods.paper.look import CELLS, WIDTH, Look, LookFeatures, mlp
from l3.methods.paper.training import (
    LOOK_DECODERS,
    feature_learning_loss,
    feature_leverage_loss,
    leverage,
    with_masks,
)
from l3.methods.rows import Row
from l3.nets.precision import fast_precision
from l3.tasks.vqa.methods.base import Answerer, Scenes, grid_boxes
from l3.tasks.vqa.nets.mcan import answer_loss
from l3.tasks.vqa.settings import PaperAnswererSettings
from l3.workspace import Workspace

SIDE = int(CELLS**0.5)


class PaperAnswerer(Answerer[PaperAnswererSettings]):
    slots = CELLS

    def build(self, features: int) -> int:
        self.look = Look(
            self.settings, mlp(features, WIDTH), mlp(WIDTH, features), mlp(WIDTH, features)
        )
        self.feed_forward, self.network = mlp(WIDTH, WIDTH), self.mcan(WIDTH)
        return features

    def read(self, inputs: Inputs, workspace: Workspace, views: int = 1) -> Iterator[Row]:
        regions = self.regions(inputs, workspace, SIDE)
        cells = (_by_cell(*region) for region in regions)
        for appearance, *masks in with_masks(cells, inputs, self.settings.max_masks):
            yield appearance, grid_boxes(SIDE), *masks

    def loss(self, words: Tensor, scenes: Scenes, credits: Tensor) -> Tensor:
        seen, restored = self._see(scenes)
        answers = answer_loss(self.network(words, restored, scenes.present).logits, credits)
        return answers + feature_learning_loss(
            self.look, scenes.appearance, seen, restored.flatten(1)
        )

    def answer(self, words: Tensor, scenes: Scenes) -> tuple[Tensor, Tensor]:
        attended = self.network(words, self._see(scenes)[1], scenes.present)
        return attended.logits.sigmoid(), attended.weights

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        table = self.table(target, workspace)

        def loss(batch: Tensor) -> Tensor:
            with fast_precision(workspace.device):
                scenes = self.scenes(table, batch)
                seen = self.look(scenes.appearance, *scenes.extras)
                return feature_leverage_loss(
                    self.look, scenes.appearance, seen, self.settings.align
                )

        leverage(self, self.look, loss, len(target), workspace)

    @property
    def decoder_parts(self) -> tuple[str, ...]:
        return LOOK_DECODERS

    def _see(self, scenes: Scenes) -> tuple[LookFeatures, Tensor]:
        seen = self.look(scenes.appearance, *scenes.extras)
        return seen, self.feed_forward(seen.final.view_as(seen.visual))


def _by_cell(features: Tensor, boxes: Tensor) -> Tensor:
    """Average regions into a grid.

    Each counts in a cell by the share of its box that lies there.
    """
    if not boxes.any():
        raise InvalidDataset(
            "'l3-paper' needs to know where regions lie, and these features have no boxes. Give "
            "`bbox`, `image_w` and `image_h` beside `x`, or use the method 'l3'."
        )
    cells = grid_boxes(SIDE)[:, None]
    inside = torch.minimum(cells[..., 2:], boxes[:, 2:]) - torch.maximum(
        cells[..., :2], boxes[:, :2]
    )
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1).clamp_min(1e-6)
    return F.normalize(inside.clamp_min(0).prod(2) / areas, p=1) @ features
