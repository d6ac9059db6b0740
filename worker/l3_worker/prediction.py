"""Predicts on any number of files, in batches that bound memory use."""

import base64
import io
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from PIL import Image

from l3.core.jsontext import to_json
from l3.data.dataset import Dataset
from l3.data.formats.regions import Regions, read_regions
from l3.data.images import read_image
from l3.engine import Predictor
from l3.errors import Paused
from l3.tasks.checkpoint import Checkpoint
from l3.workspace import Workspace

_BATCH_IMAGES = 32
_BATCH_PIXELS = 16_000_000
_PART_ROWS = 2048
_STAGE = "Predicting"

Files = Sequence[tuple[str, bytes]]


def predict_files(
    predictor: Predictor, files: Iterable[tuple[str, bytes]], explain: bool, **options: Any
) -> Iterator[dict[str, Any]]:
    """Yield a prediction, with its `file_name`, for each pair of a name and a file's content."""
    for names, images in _batches(files, predictor):
        pictures = [image for image in images if not isinstance(image, Regions)]
        rows = (
            predictor.explain(pictures, **options)
            if explain
            else predictor.predict(images, **options)
        )
        for name, values in zip(names, rows, strict=True):
            yield {"file_name": name, **values}


def resumable_predictions(
    checkpoint: Checkpoint, dataset: Dataset, workspace: Workspace, **options: Any
) -> Iterator[dict[str, Any]]:
    """Yield a dataset's predictions, saving them in parts so that a stopped job can go on."""
    assert workspace.resume
    resume, restored = workspace.resume.of(dataset.digest, options), 0
    while part := resume.load(file := resume.next_file(_STAGE), workspace.device):
        restored += len(part["rows"])
        yield from map(json.loads, part["rows"])
    unsaved: list[str] = []
    made, saved_at = 0, time.monotonic()

    def progress(stage: str, done: int, _: int) -> None:
        nonlocal file, saved_at
        workspace.progress(stage, restored + done, len(dataset))
        pausing = made and resume.should_pause()  # Each attempt gets at least one batch further.
        is_due = time.monotonic() - saved_at >= resume.seconds or len(unsaved) >= _PART_ROWS
        if unsaved and (pausing or is_due):
            resume.save(file, {"rows": unsaved})
            unsaved.clear()
            file, saved_at = resume.next_file(_STAGE), time.monotonic()
        if pausing:
            raise Paused

    predictor = Predictor(checkpoint, replace(workspace, progress=progress))
    for prediction in predictor.stream(dataset, rows=range(restored, len(dataset)), **options):
        unsaved.append(to_json(prediction).decode())
        made += 1
        yield prediction


def decoded(predictor: Predictor, latents: list[float]) -> dict[str, Any]:
    """Return the image that the latents decode to, as a base64 PNG, with the latents' spread."""
    predictor.decode(latents).save(buffer := io.BytesIO(), "PNG")
    return {"image": base64.b64encode(buffer.getvalue()).decode(), **predictor.latent_spread()}


def _batches(
    files: Iterable[tuple[str, bytes]], predictor: Predictor
) -> Iterator[tuple[list[str], list[Image.Image | Regions]]]:
    names: list[str] = []
    images: list[Image.Image | Regions] = []
    for name, content in files:
        names.append(name)
        if predictor.takes_features:
            images.append(read_regions(content, name))
        else:
            images.append(read_image(content, name, predictor.pixels))
        pixels = sum(width * height for width, height in (image.size for image in images))
        if len(images) == _BATCH_IMAGES or pixels >= _BATCH_PIXELS:
            yield names, images
            names, images = [], []
    if images:
        yield names, images
