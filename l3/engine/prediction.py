"""Latents, classes or answers from a checkpoint that is kept warm."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from l3.core.pixels import Pixels
from l3.data.dataset import Data, Dataset
from l3.data.formats.files import is_image
from l3.data.formats.regions import Regions
from l3.data.images import as_seen
from l3.data.inputs import Inputs
from l3.data.options import NO_OPTIONS
from l3.engine.batches import in_batches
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


def predict(
    checkpoint: Checkpoint,
    images: Data | Image.Image | Sequence[Image.Image],
    *,
    do: Mapping[str, Value] | None = None,
    question: str | None = None,
    workspace: Workspace | None = None,
) -> list[dict[str, Any]]:
    """A prediction for each image: of a file, a dataset or its path, or images that are open."""
    predictor = Predictor(checkpoint, workspace)
    if isinstance(images, Path | str) and is_image(str(images)):
        images = Dataset.of_images([Path(images)], options=NO_OPTIONS.for_model(predictor.pixels))
    if isinstance(images, Dataset | Path | str):
        return predictor.predict_dataset(Dataset.of(images, predictor.pixels), do, question)
    return predictor.predict([images] if isinstance(images, Image.Image) else images, do, question)


class Predictor:
    """A checkpoint kept warm. Pretrained models load at the first image that needs them."""

    def __init__(self, checkpoint: Checkpoint, workspace: Workspace | None = None) -> None:
        self._workspace = workspace or Workspace()
        self._checkpoint = checkpoint
        self._masker = checkpoint.masker(self._workspace)
        checkpoint.model.to(self._workspace.device)

    def predict(
        self,
        images: Sequence[Image.Image | Regions],
        do: Mapping[str, Value] | None = None,
        question: str | None = None,
    ) -> list[dict[str, Any]]:
        """`{"latents", …}`, `{"label", …}` or `{"answer", …}` for each image. Nothing is cached.

        `do` sets factors, and adds `intervened`: all of them after that. It, `question`, and
        `Regions` in place of images are for the tasks that have those options.
        """
        widths = {i.features.shape[1] if isinstance(i, Regions) else 0 for i in images}
        self._check(widths, do, question)
        if not images:
            return []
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
        return self._describe(inputs, replace(self._workspace, cache=None), do, question)

    def explain(
        self, images: Sequence[Image.Image], label: str | None = None
    ) -> list[dict[str, Any]]:
        """Each image's prediction, with the `grad_cam` of `label`, or of the predicted class."""
        manifest, model = self._checkpoint.manifest, self._checkpoint.model
        task = self._checkpoint.task
        check_explains(manifest, label)
        rows = self.predict(images)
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
        self, dataset: Dataset, do: Mapping[str, Value] | None = None, question: str | None = None
    ) -> list[dict[str, Any]]:
        """A prediction with its `file_name` for each image, in the dataset's order."""
        self._check({dataset.index.feature_width}, do, question)
        inputs = inputs_of(Dataset.of(dataset, self.pixels), range(len(dataset)), self._masker)
        described = self._describe(inputs, self._workspace, do, question)
        predictions = zip(dataset.samples, described, strict=True)
        return [{"file_name": sample.file_name, **values} for sample, values in predictions]

    @property
    def pixels(self) -> Pixels:
        """How the checkpoint reads images with more than 8 bits, or with several pages."""
        return self._checkpoint.manifest.pixels

    @property
    def takes_features(self) -> bool:
        return bool(self._checkpoint.manifest.feature_width)

    def _check(
        self, widths: set[int], do: Mapping[str, Value] | None, question: str | None
    ) -> None:
        manifest = self._checkpoint.manifest
        PredictRequest(manifest, do, question)
        for width in widths:
            check_input(manifest.feature_width, width)

    def _describe(
        self,
        inputs: Inputs,
        workspace: Workspace,
        do: Mapping[str, Value] | None,
        question: str | None,
    ) -> list[dict[str, Any]]:
        task, model = self._checkpoint.task, self._checkpoint.model
        if question:
            inputs = replace(inputs, questions=[(index, question) for index in range(len(inputs))])
        rows = []
        for outputs in in_batches(self._checkpoint, inputs, workspace):
            described = task.describe(outputs)
            if do:
                for row, factors in zip(described, task.intervene(outputs, do), strict=True):
                    row["intervened"] = factors
            rows += described
        if question:
            rows = [row | {"unknown_words": model.unknown_words(question)} for row in rows]
        return rows
