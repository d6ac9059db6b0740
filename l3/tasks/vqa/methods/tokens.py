"""The method `l3` gives MCAN a token for each mask, and counts the tokens that are asked for."""

from collections.abc import Iterator
from functools import partial
from itertools import repeat

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from l3.data.formats.regions import MAX_REGIONS
from l3.data.inputs import Inputs
from l3.methods.rows import Row, RowTable
from l3.nets.perceptron import perceptron
from l3.tasks.vqa.methods.base import Answerer, Scenes
from l3.tasks.vqa.nets import objectness
from l3.tasks.vqa.nets.counter import CountingMcan
from l3.tasks.vqa.nets.drift import Drift
from l3.tasks.vqa.nets.mcan import SIZES
from l3.tasks.vqa.nets.resegmenting import resegmented
from l3.tasks.vqa.settings import TokenAnswererSettings
from l3.workspace import Workspace

VIEWS = 8000
"""A small source is augmented until it has about this many views in all."""
MOST_VIEWS = 8
FORM_NOISE = 0.15
COLOUR_NOISE = 0.2
FEATURE_NOISE = 1.0
FEATURE_DROPOUT = 0.3
"""This share of samples trains without backbone features, which shift most between domains."""
FEATURE_WEIGHT = 0.1


class TokenAnswerer(Answerer[TokenAnswererSettings]):
    """Precomputed regions are tokens too, whose outlines are their boxes."""

    form_centre: Tensor
    form_spread: Tensor

    def build(self, features: int) -> int:
        size, mlp = SIZES[self.settings.size], partial(perceptron, activation=nn.GELU)
        self._colours = objectness.COLOURS if self.backbone else 0
        appearance = self._colours + features
        self.register_buffer("form_centre", torch.zeros(objectness.FORM))
        self.register_buffer("form_spread", torch.ones(objectness.FORM))
        self.drift = Drift(appearance)
        # One half of the output says what a token shows, and the other how many objects it is.
        self.by_form = mlp(objectness.FORM, 4 * size.width, 2 * size.width)
        self.by_features = nn.Linear(features, 2 * size.width) if features else None
        self.by_colour = mlp(self._colours, size.width, size.width) if self.backbone else None
        self.network = CountingMcan(size, self.mcan(size.width))
        return appearance

    @property
    def slots(self) -> int:
        return max(
            MAX_REGIONS * ("features" in self.built_with),
            self.settings.max_masks + objectness.EXTRA,
        )

    def views_of(self, source: Inputs) -> int:
        return 1 if source.regions else int(np.clip(VIEWS // len(source), 1, MOST_VIEWS))

    def read(self, inputs: Inputs, workspace: Workspace, views: int = 1) -> Iterator[Row]:
        if inputs.regions:
            for features, boxes in self.regions(inputs, workspace):
                yield (
                    features,
                    boxes,
                    self._padded(objectness.forms_of(objectness.planes_of(boxes))),
                )
            return
        backbone = self.backbone
        seen = backbone.features(inputs, workspace) if backbone else repeat((None, None))
        for index, (_, patches) in zip(range(len(inputs)), seen, strict=False):
            image = inputs.image(index).resize((objectness.SIDE,) * 2, Image.Resampling.BOX)
            pixels = torch.from_numpy(np.array(image)) / 255
            found = objectness.completed(inputs.masks(index))
            for view in range(views):
                planes = resegmented(found, pixels)[: self.slots] if view else found
                appearance = torch.zeros(len(planes), 0)
                if backbone and patches is not None:
                    cells = F.adaptive_avg_pool2d(planes, backbone.grid).flatten(1)
                    pooled = F.normalize(cells.square(), p=1) @ patches.float()
                    appearance = torch.cat([objectness.colours_of(planes, pixels), pooled], dim=1)
                forms = objectness.forms_of(planes, mirrored=view % 2 == 1)
                yield appearance, objectness.boxes_of(planes), self._padded(forms)

    def statistics_mask(self, scenes: Scenes) -> Tensor:
        """Leave out the background, whose values would dwarf the differences among objects."""
        chosen = scenes.present & (_forms(scenes)[..., objectness.RIM] < objectness.GROUND)
        return chosen if chosen.any() else scenes.present

    def fit_statistics(self, table: RowTable, views: int) -> None:
        self.drift.fit(self.sampled(table), views)
        centre, spread = self.moments(table, _forms)
        self.form_centre.copy_(centre)
        self.form_spread[: objectness.RIM] = spread[: objectness.RIM].clamp_min(0.1)
        self.form_spread[objectness.RIM : objectness.MEASURES] = 0.5

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        self.drift.adapt(self.moments(self.table(target, workspace))[0])

    def loss(self, words: Tensor, scenes: Scenes, credits: Tensor) -> Tensor:
        forms, colours, features = self._streams(scenes)
        # Another camera shifts all of an image's tokens alike.
        colours = colours + COLOUR_NOISE * (torch.randn_like(colours) + _shared_noise(colours))
        features = features + FEATURE_NOISE * _shared_noise(features)
        features = features * (
            torch.rand(len(words), 1, 1, device=words.device)
            > FEATURE_DROPOUT * bool(self._colours)
        )
        forms = forms + FORM_NOISE * torch.randn_like(forms)
        answers, _ = self._answered(words, scenes.present, forms, colours, features)
        return -(credits * answers).sum(1).mean()

    def answer(self, words: Tensor, scenes: Scenes) -> tuple[Tensor, Tensor]:
        answers, weights = self._answered(words, scenes.present, *self._streams(scenes))
        return answers.exp(), weights

    def _streams(self, scenes: Scenes) -> Row:
        forms = ((_forms(scenes) - self.form_centre) / self.form_spread).clamp(-5, 5)
        return forms, *self.drift(scenes.appearance).tensor_split([self._colours], dim=2)

    def _answered(
        self, words: Tensor, present: Tensor, forms: Tensor, colours: Tensor, features: Tensor
    ) -> tuple[Tensor, Tensor]:
        both = self.by_form(forms)
        if self.by_features:
            both = both + self.by_features(features) * (FEATURE_WEIGHT if self._colours else 1)
        tokens, outlines = both.chunk(2, dim=2)
        if self.by_colour:
            tokens = tokens + self.by_colour(colours)
        return self.network(words, tokens, F.gelu(outlines), present)

    def _padded(self, forms: Tensor) -> Tensor:
        return F.pad(forms, (0, 0, 0, self.slots - len(forms))).half()


class MaskAnswerer(TokenAnswerer):
    """This control sees the masks' outlines, and no appearance."""

    READS_BACKBONE = False

    def build(self, features: int) -> int:
        return super().build(0)

    def read(self, inputs: Inputs, workspace: Workspace, views: int = 1) -> Iterator[Row]:
        return (
            (appearance[:, :0], *rest)
            for appearance, *rest in super().read(inputs, workspace, views)
        )


def _forms(scenes: Scenes) -> Tensor:
    return scenes.extras[0][:, : scenes.present.shape[1]].float()


def _shared_noise(tokens: Tensor) -> Tensor:
    return torch.randn_like(tokens[:, :1])
