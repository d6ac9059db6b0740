"""Predicts on any number of files, in batches that bound memory use."""

import base64
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from PIL import Image

from l3.data.formats.regions import Regions, read_regions
from l3.data.images import read_image
from l3.engine import Predictor

_BATCH_IMAGES = 32
_BATCH_PIXELS = 16_000_000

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
