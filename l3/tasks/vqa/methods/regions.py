"""`source-only` is MCAN on regions, and `question-only` is a control that sees no image."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from l3.data.formats.regions import MAX_REGIONS
from l3.data.inputs import Inputs
from l3.methods.rows import Row, RowTable
from l3.tasks.vqa.methods.base import GRID, Answerer, Scenes
from l3.tasks.vqa.nets.mcan import answer_loss
from l3.tasks.vqa.settings import AnswererSettings
from l3.workspace import Workspace


class RegionAnswerer(Answerer[AnswererSettings]):
    def build(self, features: int) -> int:
        self.network = self.mcan(features)
        return features

    @property
    def slots(self) -> int:
        return GRID**2 if self.backbone else MAX_REGIONS

    def read(self, inputs: Inputs, workspace: Workspace, views: int = 1) -> Iterator[Row]:
        return self.regions(inputs, workspace)

    def loss(self, words: Tensor, scenes: Scenes, credits: Tensor) -> Tensor:
        return answer_loss(self.network(words, scenes.appearance, scenes.present).logits, credits)

    def answer(self, words: Tensor, scenes: Scenes) -> tuple[Tensor, Tensor]:
        attended = self.network(words, scenes.appearance, scenes.present)
        return attended.logits.sigmoid(), attended.weights


class QuestionAnswerer(RegionAnswerer):
    """This control sees every image as one blank region."""

    READS_BACKBONE = False
    slots = 1

    def build(self, features: int) -> int:
        return super().build(1)

    def table(self, inputs: Inputs, workspace: Workspace, views: int = 1) -> RowTable:
        return super().table(replace(inputs, noise=0), workspace, views)

    def read(self, inputs: Inputs, workspace: Workspace, views: int = 1) -> Iterator[Row]:
        return ((torch.zeros(1, 1), torch.zeros(1, 4)) for _ in range(len(inputs)))
