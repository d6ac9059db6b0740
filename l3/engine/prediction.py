"""Latents, classes or answers from a checkpoint that is kept warm."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from l3 import catalog
from l3.causal.concepts import Value
from l3.checkpoint import Checkpoint
from l3.classify.grad_cam import grad_cam
from l3.data.dataset import Data, Dataset
from l3.data.files import is_image
from l3.data.images import as_seen
from l3.data.labels import LABEL
from l3.data.options import NO_OPTIONS, Pixels
from l3.data.regions import Regions
from l3.engine.inputs import carried_look, inputs_of
from l3.errors import InvalidSettings
from l3.methods.base import Inputs
from l3.methods.linear_classifier import LinearClassifier
from l3.metrics.shift import LatentSpread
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
        self._look = carried_look(checkpoint, self._workspace)
        checkpoint.model.to(self._workspace.device)

    def predict(
        self,
        images: Sequence[Image.Image | Regions],
        do: Mapping[str, Value] | None = None,
        question: str | None = None,
    ) -> list[dict[str, Any]]:
        """`{"latents", …}`, `{"label", …}` or `{"answer", …}` for each image. Nothing is cached.

        `do` sets factors of a `causal` checkpoint, and adds `intervened`: all of them after that.
        `question` is for `vqa`, and so are `Regions` in place of images.
        """
        widths = {i.features.shape[1] if isinstance(i, Regions) else 0 for i in images}
        self._check(widths, do, question)
        if not images:
            return []
        pictures = [
            as_seen(image, self.pixels) for image in images if not isinstance(image, Regions)
        ]
        regions = [image for image in images if isinstance(image, Regions)]
        masks = self._look.segment(pictures) if self._look else [r.as_masks() for r in regions]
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
        catalog.check_explained(manifest, label)
        assert isinstance(model, LinearClassifier)
        backbone, rows = model.pretrained(self._workspace.device), self.predict(images)
        for row, image in zip(rows, images, strict=True):
            row["explained"] = row["label"] if label is None else label
            place = manifest.labels[LABEL].index(row["explained"])
            row["grad_cam"] = grad_cam(
                backbone, model.readout, as_seen(image, self.pixels), place
            ).tolist()
        return rows

    @torch.no_grad()
    def decode(self, latents: Sequence[float]) -> Image.Image:
        """The picture that these latents stand for, for `disentangle` and `causal`."""
        spread = self._spread()
        catalog.check_decodes(self._checkpoint.manifest)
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
        if (spread := self._checkpoint.task.spread) is None:
            raise InvalidSettings("Only `disentangle` and `causal` have latents to decode.")
        return spread

    def predict_dataset(
        self, dataset: Dataset, do: Mapping[str, Value] | None = None, question: str | None = None
    ) -> list[dict[str, Any]]:
        """A prediction with its `file_name` for each image, in the dataset's order."""
        self._check({dataset.index.feature_width}, do, question)
        inputs = inputs_of(Dataset.of(dataset, self.pixels), range(len(dataset)), self._look)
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
        catalog.check_interventions(manifest, do or {})
        catalog.check_asked(manifest, question)
        for width in widths:
            catalog.check_input(manifest.feature_width, width)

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
        outputs = model.predict(inputs, workspace)
        rows = task.describe(outputs)
        for row, factors in zip(rows, task.intervene(outputs, do) if do else [], strict=False):
            row["intervened"] = factors
        if question:
            rows = [row | {"unknown_words": model.unknown_words(question)} for row in rows]
        return rows
