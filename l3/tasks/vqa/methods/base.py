"""This is the base of all answerers: a vocabulary, standardised regions and a training loop."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

from l3.data.inputs import Inputs
from l3.errors import InvalidDataset
from l3.methods.base import Model
from l3.methods.loop import learn
from l3.methods.rows import PREDICTION_BATCH, Row, RowTable
from l3.nets.backbone import Backbone
from l3.nets.precision import fast_precision
from l3.nets.transfer import send
from l3.tasks.vqa.nets.mcan import PADDING, SIZES, Mcan
from l3.tasks.vqa.nets.noise import diffused
from l3.tasks.vqa.nets.vocabulary import Vocabulary, commonest_words
from l3.tasks.vqa.settings import AnswererSettings
from l3.workspace import Workspace

S = TypeVar("S", bound=AnswererSettings)
BEST_ANSWERS = 5
BEST_REGIONS = 20
GRID = 8
WEIGHT_DECAY = 0.1
STATISTICS_IMAGES = 6000


class Answers(NamedTuple):
    """These are a batch's best answers and regions, best first. Joined, they are the outputs."""

    places: Tensor
    confidences: Tensor
    weights: Tensor
    boxes: Tensor

    @classmethod
    def unpack(cls, outputs: Tensor) -> Self:
        return cls(*outputs.split([BEST_ANSWERS] * 2 + [BEST_REGIONS, 4 * BEST_REGIONS], dim=1))

    @classmethod
    def best(cls, confidences: Tensor, weights: Tensor, boxes: Tensor) -> Self:
        answers = confidences.topk(BEST_ANSWERS)
        regions = F.pad(weights, (0, BEST_REGIONS)).topk(BEST_REGIONS)
        boxes = F.pad(boxes, (0, 0, 0, BEST_REGIONS)).take_along_dim(regions.indices[..., None], 1)
        return cls(answers.indices.float(), answers.values, regions.values, boxes.flatten(1))


class Scenes(NamedTuple):
    """This is a batch of images, each as a padded set of regions."""

    appearance: Tensor
    """Each region's features are standardised as in the source. The shape is (B, R, width)."""
    boxes: Tensor
    present: Tensor
    extras: Row
    """These are any other tensors that the method reads for each image."""


Numbers = Callable[[Scenes], Tensor]


def _appearance(scenes: Scenes) -> Tensor:
    return scenes.appearance


class Answerer(Model[S]):
    """An answerer builds its networks in `fit`, since their shapes follow the source's data."""

    READS_BACKBONE: ClassVar[bool] = True
    centre: Tensor
    spread: Tensor

    def __init__(self, settings: S, answers: int, built_with: dict[str, Any] | None) -> None:
        super().__init__(settings, answers, built_with)
        self._answers = answers
        if built_with:
            self._build()

    @abstractmethod
    def build(self, features: int) -> int:
        """Build the networks for features of this width, and return the width of `appearance`."""

    @abstractmethod
    def read(self, inputs: Inputs, workspace: Workspace, views: int = 1) -> Iterator[Row]:
        """Yield each image's (R, width) appearance, (R, 4) boxes, and extras of a fixed shape."""

    @property
    @abstractmethod
    def slots(self) -> int:
        """The most regions that `read` gives."""

    @abstractmethod
    def loss(self, words: Tensor, scenes: Scenes, credits: Tensor) -> Tensor: ...

    @abstractmethod
    def answer(self, words: Tensor, scenes: Scenes) -> tuple[Tensor, Tensor]:
        """Return (B, answers) confidences, and (B, R) weights of the regions."""

    def views_of(self, source: Inputs) -> int:
        """Return how many augmented views `read` gives of each training image."""
        return 1

    def statistics_mask(self, scenes: Scenes) -> Tensor:
        """Return (B, R) flags of the regions that statistics are taken over."""
        return scenes.present

    def fit_statistics(self, table: RowTable, views: int) -> None:
        """Keep what adaptation will need of the source."""

    def fit(self, source: Inputs, supervision: Tensor, workspace: Workspace) -> None:
        self.built_with["words"] = commonest_words(text for _, text in source.questions)
        if source.regions:
            self.built_with["features"] = source.regions(0).features.shape[1]
        elif self.READS_BACKBONE:
            self.built_with["backbone"] = Backbone.fetch(self.settings.backbone).model_dump()
        self._build()
        self.to(workspace.device)
        views = self.views_of(source)
        table = self.table(source, workspace, views)
        centre, spread = self.moments(table)
        self.centre.copy_(centre)
        # A feature that is nearly always 0 must not be blown up where it is not.
        self.spread.copy_(spread.clamp_min(spread.mean() / 100).clamp_min(1e-6))
        self.fit_statistics(table, views)
        images, words = self._encoded(source)

        def loss(batch: Tensor) -> Tensor:
            places, worth = supervision[batch].unbind(2)
            credits = torch.zeros(len(batch), self._answers)
            credits = send(
                credits.scatter_reduce(1, places.long(), worth, "amax"), workspace.device
            )
            asked = send(_trimmed(words[batch]), workspace.device)
            scenes = self.scenes(table, views * images[batch] + torch.randint(views, batch.shape))
            with fast_precision(workspace.device):
                return self.loss(asked, scenes, credits)

        learn(self.parameters(), loss, len(words), self.settings, workspace, WEIGHT_DECAY)

    @torch.no_grad()
    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        """Return a row of `Answers` for each question."""
        table, (images, words) = self.table(inputs, workspace), self._encoded(inputs)
        outputs = []
        for batch in torch.arange(len(words)).split(PREDICTION_BATCH):
            scenes = self.scenes(table, images[batch])
            answered = self.answer(_trimmed(words[batch]).to(workspace.device), scenes)
            outputs.append(torch.cat(Answers.best(*answered, scenes.boxes), dim=1).cpu())
            workspace.progress("Answering", int(batch[-1]) + 1, len(words))
        return torch.cat(outputs)

    def reconstruct(self, inputs: Inputs, workspace: Workspace) -> None:
        return None

    def unknown_words(self, question: str) -> list[str]:
        return self.vocabulary.unknown(question)

    def mcan(self, region_width: int) -> Mcan:
        return Mcan(SIZES[self.settings.size], self.vocabulary.size, region_width, self._answers)

    def regions(self, inputs: Inputs, workspace: Workspace, grid: int = GRID) -> Iterator[Row]:
        """Yield each image's features and boxes: the dataset's own, or the backbone's on a grid."""
        if inputs.regions:
            for regions in map(inputs.regions, range(len(inputs))):
                yield torch.from_numpy(regions.features), torch.from_numpy(regions.boxes)
            return
        assert self.backbone
        for _, patches in self.backbone.features(inputs, workspace):
            cells = patches.float().T.unflatten(1, (self.backbone.grid, -1))
            yield F.adaptive_avg_pool2d(cells, grid).flatten(1).T, grid_boxes(grid)

    def table(self, inputs: Inputs, workspace: Workspace, views: int = 1) -> RowTable:
        return RowTable(self._rows(inputs, workspace, views), views * len(inputs), workspace)

    def scenes(self, table: RowTable, images: Tensor) -> Scenes:
        appearance, boxes, counts, *extras = table[images]
        most = int(table.columns[2][images].max())  # Reading `counts` would wait for a GPU.
        present = torch.arange(most, device=counts.device) < counts[:, None]
        appearance = (appearance[:, :most].float() - self.centre) / self.spread
        return Scenes(appearance, boxes[:, :most], present, tuple(extras))

    def sampled(self, table: RowTable, numbers: Numbers = _appearance) -> Iterator[Tensor]:
        """Yield (regions, width) batches from the first few thousand images, a random sample."""
        for batch in torch.arange(min(len(table.columns[0]), STATISTICS_IMAGES)).split(
            PREDICTION_BATCH
        ):
            scenes = self.scenes(table, batch)
            yield numbers(scenes)[self.statistics_mask(scenes)]

    def moments(self, table: RowTable, numbers: Numbers = _appearance) -> tuple[Tensor, Tensor]:
        """Return the mean and standard deviation, by default of the standardised appearance."""
        sums = [
            torch.stack([values.double().pow(power).sum(0) for power in range(3)])
            for values in self.sampled(table, numbers)
        ]
        count, total, squares = torch.stack(sums).sum(0)
        mean = total / count
        return mean.float(), (squares / count - mean**2).clamp_min(0).sqrt().float()

    def _build(self) -> None:
        self.vocabulary = Vocabulary(self.built_with["words"])
        named = self.built_with.get("backbone")
        self.backbone = Backbone(**named) if named else None
        self.input_size = self.backbone.input_size if self.backbone else 0
        features = self.backbone.patch_width if self.backbone else self.built_with.get("features")
        width = self.build(features or 0)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    def _rows(self, inputs: Inputs, workspace: Workspace, views: int) -> Iterator[Row]:
        centre, spread = self.centre.cpu().clone(), self.spread.cpu().clone()
        for index, (appearance, boxes, *extras) in enumerate(self.read(inputs, workspace, views)):
            if inputs.noise:
                digest = inputs.digests[index]
                appearance = centre + spread * diffused(
                    (appearance - centre) / spread, inputs.noise, digest
                )
            workspace.progress("Reading regions", index // views + 1, len(inputs))
            # torch 2.8 cannot pad rows of no width, which masks alone give.
            padded = (
                F.pad(part, (0, 0, 0, self.slots - len(part)))
                if part.shape[1]
                else part.new_zeros(self.slots, 0)
                for part in (appearance, boxes)
            )
            yield next(padded).half(), next(padded), torch.tensor(len(appearance)), *extras

    def _encoded(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        if not inputs.questions:
            raise InvalidDataset("There is no question about these images.")
        images, texts = zip(*inputs.questions, strict=True)
        return torch.tensor(images), self.vocabulary.encode(texts)


def grid_boxes(side: int) -> Tensor:
    """Return the (side², 4) boxes of a square grid, row by row."""
    corners = torch.cartesian_prod(*[torch.arange(side) / side] * 2).view(-1, 2).flip(1)
    return torch.cat([corners, corners + 1 / side], dim=1)


def _trimmed(words: Tensor) -> Tensor:
    return words[:, (words != PADDING).any(0)]
