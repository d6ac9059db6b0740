"""Makes the speed benchmarks' datasets from a folder of photographs, with a subfolder per class."""

import random
import shutil
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

from l3.core.atomic import staging_folder
from l3.data.images import find_images

TWELVE_MEGAPIXELS, FULL_HD = (4000, 3000), (1920, 1080)


def choose(
    photographs: Path, scratch: Path, start: int, count: int, size: tuple[int, int] | None = None
) -> Path:
    """Return a dataset of `count` photographs from place `start` of a fixed order.

    The order takes each class in turn. With `size`, the photographs are enlarged to it.
    """
    out = scratch / "-".join(map(str, (photographs.resolve().name, start, count, *(size or ()))))
    if out.exists() and any(out.glob("[!.]*")):
        return out
    files, by_class = sorted(find_images(photographs)), defaultdict(list)
    random.Random(0).shuffle(files)
    for file in files:
        by_class[file.parent.name].append(file)
    order = [file for turn in zip_longest(*by_class.values()) for file in turn if file]
    if len(order) < start + count:
        raise SystemExit(f"{photographs} has {len(order)} images, and this needs {start + count}.")
    with staging_folder(out) as folder:
        for file in order[start : start + count]:
            (own := folder / file.parent.name).mkdir(exist_ok=True)
            if size:
                enlarge(Image.open(file), size).save(own / f"{file.stem}.jpg", quality=92)
            else:
                shutil.copyfile(file, own / file.name)
    return out


def enlarge(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Enlarge a photograph, and add fine texture and sensor noise.

    A smooth enlargement would compress and decode much faster than a camera's file does.
    """
    image, grey = image.convert("RGB"), image.convert("L")
    texture = np.asarray(grey, np.float32) - np.asarray(grey.filter(ImageFilter.GaussianBlur(1)))
    missing = [(0, max(0, new - old)) for new, old in zip(size[::-1], texture.shape, strict=True)]
    detail = np.pad(texture.clip(-8, 8), missing, "symmetric")[: size[1], : size[0]]
    detail += 3 * np.random.default_rng(0).standard_normal(detail.shape, np.float32)
    pixels = np.asarray(image.resize(size, Image.Resampling.BICUBIC)) + detail[..., None]
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
