"""Latents, classes or answers from a checkpoint that is kept warm."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from l3.core.pixels import Pixels
from l3.core.progress import Progress
from l3.data.dataset import Data, Dataset
from l3.data.formats.files import is_image
from l3.data.formats.regions import Regions
from l3.data.images import as_seen
from l3.data.inputs import Inputs
from l3.data.options import NO_OPTIONS
from l3.engine.batches import batch_outputs
from l3.engine.prediction_files import format_of, write_predictions
from l3.engine.validate.datasets import check_input
from l3.engine.validate.requests import (
    PredictRequest,
    check_decodes,
    check_explains,
    check_has_latents,
)
from l3.errors import InvalidSettings
from l3.masks.inputs import inputs_of
from l3.metrics.shift import LatentSpread
from l3.tasks.checkpoint import Checkpoint
from l3.tasks.entry import Value
from l3.workspace import Workspace

Prediction = dict[str, Any]

FIRST_BATCH, LARGEST_BATCH = 8, 512
"""A stream's batches double from the first size to the largest, so that it starts quickly."""


def predict(
    checkpoint: Checkpoint,
    images: Data | Image.Image | Sequence[Image.Image],
    *,
    do: Mapping[str, Value] | None = None,
    question: str | None = None,
    top: int | None = None,
    workspace: Workspace | None = None,
) -> list[Prediction]:
    """Return a prediction for each image of a file, a dataset or a list of open images."""
    predictor = Predictor(checkpoint, workspace)
    if isinstance(images, Dataset | Path | str):
        return predictor.predict_dataset(images, do, question, top)
    images = [images] if isinstance(images, Image.Image) else images
    return predictor.predict(images, do, question, top)


class Predictor:
    """A predictor keeps a checkpoint's model loaded between calls.

    Pretrained models load at the first image that needs them. It reads the workspace's cache, and
    adds nothing to it.
    """

    def __init__(self, checkpoint: Checkpoint, workspace: Workspace | None = None) -> None:
        workspace = workspace or Workspace()
        self._progress = _OverallProgress(workspace.progress)
        self._workspace = replace(workspace, progress=self._progress, fills_cache=False)
        self._checkpoint = checkpoint.on(workspace.device)
        self._masker = checkpoint.masker(self._workspace)

    def predict(
        self,
        images: Sequence[Image.Image | Regions],
        do: Mapping[str, Value] | None = None,
        question: str | None = None,
        top: int | None = None,
    ) -> list[Prediction]:
        """`{"latents", …}`, `{"label", …}` or `{"answer", …}` for each image. Nothing is cached.

        `do` sets factors, and adds `intervened`: all of them after that. It, `question`, `top`, and
        `Regions` in place of images are for the tasks that have those options.
        """
        widths = {i.features.shape[1] if isinstance(i, Regions) else 0 for i in images}
        self._check(widths, do, question, top)
        if not images:
            return []
        self._progress.start(0, len(images), len(images))
        pictures = [
            as_seen(image, self.pixels) for image in images if not isinstance(image, Regions)
        ]
        regions = [image for image in images if isinstance(image, Regions)]
        masks = self._masker.segment(pictures) if self._masker else [r.as_masks() for r in regions]
        contents = [b"%d" % image.width + image.tobytes() for image in pictures]
        contents += [image.features.tobytes() for image in regions]
        inputs = Inputs(
            [hashlib.sha256(content).hexdigest() for content in contents],
            pictures.__getitem__,
            masks.__getitem__,
            regions.__getitem__ if regions else None,
        )
        return self._describe(inputs, replace(self._workspace, cache=None), do, question, top)

    def explain(
        self, images: Sequence[Image.Image], label: str | None = None, top: int | None = None
    ) -> list[Prediction]:
        """Each image's prediction, with the `grad_cam` of `label`, or of the predicted class."""
        manifest, model = self._checkpoint.manifest, self._checkpoint.model
        task = self._checkpoint.task
        check_explains(manifest, label)
        rows = self.predict(images, top=top)
        for row, image in zip(rows, images, strict=True):
            explained = row["explained"] = row["label"] if label is None else label
            row |= task.explain(model, as_seen(image, self.pixels), explained, self._workspace)
        return rows

    @torch.no_grad()
    def decode(self, latents: Sequence[float]) -> Image.Image:
        """Draw the picture that these latents stand for, if the task has latents."""
        spread = self._spread()
        check_decodes(self._checkpoint.manifest)
        if len(latents) != len(spread.mean):
            raise InvalidSettings(f"Give {len(spread.mean)} latents, and not {len(latents)}.")
        given = torch.tensor([latents], dtype=torch.float32, device=self._workspace.device)
        decoded = self._checkpoint.model.decode(given)
        assert decoded is not None
        pixels = (255 * decoded[0].permute(1, 2, 0).nan_to_num()).round()
        return Image.fromarray(pixels.byte().cpu().numpy())

    def latent_spread(self) -> dict[str, list[float]]:
        """Each latent's mean and standard deviation on the source."""
        spread = self._spread()
        return {
            "means": spread.mean.tolist(),
            "deviations": spread.covariance.diag().sqrt().tolist(),
        }

    def _spread(self) -> LatentSpread:
        check_has_latents(self._checkpoint.manifest)
        assert self._checkpoint.task.spread
        return self._checkpoint.task.spread

    def predict_dataset(
        self,
        data: Data,
        do: Mapping[str, Value] | None = None,
        question: str | None = None,
        top: int | None = None,
    ) -> list[Prediction]:
        """Return all that `stream` yields, as a list."""
        return list(self.stream(data, do=do, question=question, top=top))

    def stream(
        self,
        data: Data,
        *,
        do: Mapping[str, Value] | None = None,
        question: str | None = None,
        top: int | None = None,
        rows: Sequence[int] | None = None,
    ) -> Iterator[Prediction]:
        """Yield a prediction with its `file_name` for each image, holding one batch at a time.

        `data` is an image file, a dataset or its path. `rows` chooses the dataset's images and
        their order. By default all are predicted, in order of name.
        """
        PredictRequest(self._checkpoint.manifest, do, question, top)  # A scan may take long.
        if isinstance(data, Path | str) and is_image(str(data)):
            data = Dataset.of_images([Path(data)], options=NO_OPTIONS.for_model(self.pixels))
        dataset = Dataset.of(data, self.pixels)
        self._check({dataset.index.feature_width}, do, question, top)
        chosen = range(len(dataset)) if rows is None else rows

        def predictions() -> Iterator[Prediction]:
            done, size = 0, FIRST_BATCH
            while len(batch := chosen[done : done + min(size, self._checkpoint.task.BATCH)]):
                self._progress.start(done, len(batch), len(chosen))
                inputs = inputs_of(dataset, batch, self._masker)
                described = self._describe(inputs, self._workspace, do, question, top)
                for row, values in zip(batch, described, strict=True):
                    yield {"file_name": dataset.samples[row].file_name, **values}
                done, size = done + len(batch), min(2 * size, LARGEST_BATCH)

        return predictions()

    def write(
        self,
        data: Data,
        path: Path | str,
        *,
        do: Mapping[str, Value] | None = None,
        question: str | None = None,
        top: int | None = None,
    ) -> None:
        """Stream predictions into a .csv, .json, .jsonl or .parquet file, whole or not at all."""
        format_of(path := Path(path))
        predictions = self.stream(data, do=do, question=question, top=top)
        write_predictions(path, predictions, self._checkpoint.task.tabulate)

    @property
    def pixels(self) -> Pixels:
        """How the checkpoint reads images with more than 8 bits, or with several pages."""
        return self._checkpoint.manifest.pixels

    @property
    def takes_features(self) -> bool:
        return bool(self._checkpoint.manifest.feature_width)

    def _check(
        self,
        widths: set[int],
        do: Mapping[str, Value] | None,
        question: str | None,
        top: int | None,
    ) -> None:
        manifest = self._checkpoint.manifest
        PredictRequest(manifest, do, question, top)
        for width in widths:
            check_input(manifest.feature_width, width)

    def _describe(
        self,
        inputs: Inputs,
        workspace: Workspace,
        do: Mapping[str, Value] | None,
        question: str | None,
        top: int | None,
    ) -> list[Prediction]:
        task, model = self._checkpoint.task, self._checkpoint.model
        if question:
            inputs = replace(inputs, questions=[(index, question) for index in range(len(inputs))])
        rows = []
        for outputs in batch_outputs(self._checkpoint, inputs, workspace):
            described = task.describe_top(outputs, top) if top else task.describe(outputs)
            if do:
                for row, factors in zip(described, task.intervene(outputs, do), strict=True):
                    row["intervened"] = factors
            rows += described
        if question:
            rows = [row | {"unknown_words": model.unknown_words(question)} for row in rows]
        return rows


class _OverallProgress:
    """This reports the stages of each batch, such as masks and features, as one count of images."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._before = self._size = self._done = self._images = 0

    def start(self, before: int, size: int, images: int) -> None:
        """Begin a batch of `size` images, which follows `before` of all the `images`."""
        self._before, self._size, self._done, self._images = before, size, before, images
        self._progress("Predicting", before, images)

    def __call__(self, stage: str, done: int, total: int) -> None:
        self._done = max(self._done, self._before + done * self._size // max(total, 1))
        self._progress("Predicting", self._done, self._images)
