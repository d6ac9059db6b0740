"""The changes with which augmenters make copies of a picture."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance

Change = Callable[[Image.Image, np.random.Generator], Image.Image]


def as_jpeg(image: Image.Image, quality: int = 85) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def _cropped(most: float) -> Change:
    """A crop that takes between half of `most` and `most` of each side, anywhere."""

    def change(image: Image.Image, random: np.random.Generator) -> Image.Image:
        lost = random.uniform(most / 2, most, 2) * image.size
        start = random.uniform(0, lost)
        return image.crop((*start, *(start + image.size - lost)))

    return change


def _brightened(image: Image.Image, random: np.random.Generator) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(random.choice([0.7, 0.85, 1.15, 1.3]))


def _mixed(image: Image.Image, random: np.random.Generator) -> Image.Image:
    for name in ("cropped 10%", "brightened", "resized", *["flipped"] * random.integers(2)):
        image = CHANGES[name](image, random)
    return image


CHANGES: dict[str, Change] = {
    "resized": lambda image, random: image.resize((side := int(random.integers(64, 225)), side)),
    "recompressed": lambda image, _: Image.open(io.BytesIO(as_jpeg(image, 25))),
    "brightened": _brightened,
    "flipped": lambda image, _: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    "quarter-turned": lambda image, random: image.rotate(
        random.choice([90, 180, 270]), expand=True
    ),
    "grey": lambda image, _: image.convert("L"),
    "cropped 5%": _cropped(0.05),
    "cropped 10%": _cropped(0.1),
    "cropped 20%": _cropped(0.2),
    "rotated 5°": lambda image, random: image.rotate(random.choice([-5, 5])),
    "mixed": _mixed,
}
