"""Prediction on any number of image files, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from PIL import Image

from l3.data.images import read_image

_BATCH_IMAGES = 32
_BATCH_PIXELS = 16_000_000

Predict = Callable[[Sequence[Image.Image]], list[dict[str, Any]]]


def predict_files(predict: Predict, files: Iterable[tuple[str, bytes]]) -> Iterator[dict[str, Any]]:
    """A prediction with its `file_name` for each (name, content)."""
    for names, images in _batches(files):
        for name, values in zip(names, predict(images), strict=True):
            yield {"file_name": name, **values}


def _batches(files: Iterable[tuple[str, bytes]]) -> Iterator[tuple[list[str], list[Image.Image]]]:
    names: list[str] = []
    images: list[Image.Image] = []
    for name, content in files:
        names.append(name)
        images.append(read_image(content, name))
        pixels = sum(image.width * image.height for image in images)
        if len(images) == _BATCH_IMAGES or pixels >= _BATCH_PIXELS:
            yield names, images
            names, images = [], []
    if images:
        yield names, images
