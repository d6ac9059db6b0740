"""Images with true segments, and the quality of masks against them."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from l3.data.masks import Masks
from l3.masks.sam.logits import overlaps
from l3.scenes.arm import SEGMENTS

Segments = NDArray[np.bool_]
SMALLEST_SHARE = 0.01


def coco(folder: Path, count: int) -> Iterator[tuple[Path, Segments]]:
    """The first photographs by name, with their panoptic segments of at least 1% of the image."""
    annotations = json.loads((folder / "panoptic.json").read_bytes())["annotations"]
    for entry in sorted(annotations, key=lambda entry: entry["file_name"])[:count]:
        name = Path(entry["file_name"])
        ids = np.array(Image.open(folder / "panoptic" / name).convert("RGB")) @ [1, 256, 256**2]
        segments = np.stack([ids == segment["id"] for segment in entry["segments_info"]])
        large = segments.mean((1, 2)) >= SMALLEST_SHARE
        yield folder / "images" / name.with_suffix(".jpg"), segments[large]


def arm(folder: Path, count: int) -> Iterator[tuple[Path, Segments]]:
    """The first scenes, each with its held object."""
    for image in sorted((folder / "images").iterdir())[:count]:
        labels = np.array(Image.open(folder / "true-masks" / image.name))
        yield image, labels[None] == SEGMENTS["object"]


def best_overlaps(segments: Segments, masks: Masks) -> list[float]:
    """For each true segment, its best IoU with any mask."""
    if not len(masks):
        return [0.0] * len(segments)
    planes = masks.coverage(*segments.shape[1:]) >= 0.5
    return overlaps(torch.from_numpy(segments), torch.from_numpy(planes)).amax(1).tolist()
