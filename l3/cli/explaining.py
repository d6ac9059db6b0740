"""Draw Grad-CAM heat maps, and compare them with the user's attention maps, for `l3 explain`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l3 import engine
from l3.cli.destinations import OutFolder
from l3.cli.inputs import picture_names
from l3.core.pixels import Pixels
from l3.core.progress import Progress
from l3.data.drawing import heat_overlay
from l3.data.images import opened, read_file, read_image
from l3.engine import Predictor
from l3.errors import InvalidImage
from l3.metrics.attention import CENTRE, rank_correlation

MAX_TINT = 16
"""The largest difference between a pixel's colour channels that still counts as grey."""


def explain(
    file: Path,
    images: Mapping[str, Path],
    pixels: Pixels,
    label: str | None,
    maps: Mapping[str, Path],
    out: OutFolder,
    progress: Progress,
) -> list[dict[str, Any]]:
    predictor, rows = Predictor(engine.load(file)), []
    pictures = picture_names(images)
    with out.staging() as scratch:
        for done, (name, path) in enumerate(images.items(), 1):
            image = read_image(read_file(path, name), name, pixels)
            (row,) = predictor.explain([image], label)
            heat_overlay(image, row["grad_cam"]).save(scratch / pictures[name])
            if maps:
                attention = _read_map(maps[name])
                row["rank_correlation"] = rank_correlation(row["grad_cam"], attention)
                row["centre_correlation"] = rank_correlation(CENTRE, attention)
            rows.append({"file_name": name, **row})
            progress("Explaining", done, len(images))
    return [row | {"picture": str(out.path_of(pictures[row["file_name"]]))} for row in rows]


def _read_map(path: Path) -> NDArray[np.float32]:
    """Read an attention map, in which brighter means more attention and transparent means none."""
    with opened(read_file(path, str(path)), str(path)) as image:
        if np.ptp(np.asarray(image.convert("RGB")), axis=2).max() > MAX_TINT:
            raise InvalidImage(
                f"{path} is in colour, so brighter need not mean more attention. Save it in grey."
            )
        if not image.has_transparency_data:
            return np.asarray(image.convert("F"))
        grey, alpha = np.asarray(image.convert("RGBA").convert("LA"), np.float32).transpose(2, 0, 1)
        return grey * alpha if grey.any() else alpha
