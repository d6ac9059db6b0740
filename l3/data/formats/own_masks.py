"""Reads the masks that a dataset includes: label images, COCO instances, or `l3 masks` output."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask as coco

from l3.data.formats.layout import Layout
from l3.data.formats.tables import json_lines, open_text
from l3.data.images import opened, read_file
from l3.data.masks import Masks
from l3.errors import InvalidDataset

MAX_SIDE = 1024
MAX_REGIONS = 1024
"""The most regions in one label image. More suggest a photograph or blurred edges."""

Size = tuple[int, int]
"""A width and a height."""
Run = dict[str, Any]


def read_own_masks(layout: Layout, sizes: NDArray[np.int32]) -> Iterator[tuple[int, Masks]]:
    """Yield the row and the masks of each image that has an entry.

    `sizes` is (N, 2): width and height, or zeros for an image that is skipped.
    """
    # A masks.jsonl in a folder of its own is a run's output, which may cover only a sample.
    files = layout.files_named("masks.json")
    files += filter(layout.is_beside_images, layout.files_named("masks.jsonl"))
    sources = [("masks/", _from_pictures(layout, sizes))] + [
        (name, (_from_lines if name.lower().endswith("l") else _from_coco)(layout, name, sizes))
        for name in files
    ]
    given_by: dict[int, str] = {}
    for source, entries in sources:
        for row, masks in entries:
            if row in given_by:
                raise InvalidDataset(
                    f"{layout.images[row]} has masks in {given_by[row]} and again in {source}. "
                    "Keep one entry."
                )
            given_by[row] = source
            yield row, masks


def grid_of(size: Size) -> Size:
    scale = min(1, MAX_SIDE / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _size(sizes: NDArray[np.int32], row: int) -> Size:
    return int(sizes[row, 0]), int(sizes[row, 1])


def _check_shape(given: Size, size: Size, place: str) -> None:
    """Masks may be drawn on a scaled copy of the image, to within a pixel of rounding."""
    skew = abs(given[0] * size[1] - given[1] * size[0])
    if min(given) < 1 or skew > max(*given, *size):
        raise InvalidDataset(
            f"{place} is drawn at {given[0]}x{given[1]}, but its upright image is "
            f"{size[0]}x{size[1]}. Give masks the image's shape."
        )


def _encode(plane: NDArray[np.bool_]) -> Run:
    return coco.encode(np.asfortranarray(plane).view(np.uint8))


def _from_pictures(layout: Layout, sizes: NDArray[np.int32]) -> Iterator[tuple[int, Masks]]:
    for row, image_name in enumerate(layout.images):
        if (name := layout.mask_pictures.get(image_name)) is None or not sizes[row].any():
            continue
        width, height = grid = grid_of(_size(sizes, row))
        with opened(read_file(layout.root / name, name), name) as picture:
            if picture.format in ("JPEG", "MPO"):
                raise InvalidDataset(f"{name} is a JPEG, which blurs labels. Save masks as PNG.")
            _check_shape(picture.size, _size(sizes, row), name)
            labels = _label_values(picture.resize(grid, Image.Resampling.NEAREST))
        values = np.unique(labels[labels != 0])
        if len(values) > MAX_REGIONS:
            raise InvalidDataset(
                f"{name} has {len(values):,} different values, and a mask picture at most "
                f"{MAX_REGIONS:,}. Give each region one flat value, and the background 0."
            )
        yield row, Masks.from_runs(height, width, [_encode(labels == value) for value in values])


def _label_values(picture: Image.Image) -> NDArray[Any]:
    """Return one number for each pixel: its grey value, palette index or packed colour."""
    if len(picture.getbands()) == 1:
        return np.asfortranarray(picture)
    red, green, blue, alpha = np.asarray(picture.convert("RGBA"), np.int32).transpose(2, 0, 1)
    colour = red << 16 | green << 8 | blue
    # Where the background is transparent, black is a region like any other.
    return np.asfortranarray(colour if alpha.all() else (colour + 1) * (alpha > 127))


def _from_lines(layout: Layout, name: str, sizes: NDArray[np.int32]) -> Iterator[tuple[int, Masks]]:
    for line, record in json_lines(layout.root / name, name):
        place = f"{name}, line {line}"
        with _well_formed(place):
            row = layout.row_of(record["file_name"], name, place)
            if not any(size := _size(sizes, row)):
                continue
            masks = _from_annotations(record["masks"], size, size, place)
        yield row, masks


def _from_coco(layout: Layout, name: str, sizes: NDArray[np.int32]) -> Iterator[tuple[int, Masks]]:
    with _well_formed(name), open_text(layout.root / name, name) as file:
        document = json.load(file)
        images = {str(image["id"]): image for image in document["images"]}
        if len(images) < len(document["images"]):
            raise ValueError("two images have the same id")
        annotations = defaultdict(list)
        for annotation in document["annotations"]:
            annotations[str(annotation["image_id"])].append(annotation)
        if unknown := sorted(annotations.keys() - images.keys()):
            raise ValueError(f"image_id {unknown[0]} is not among its images")
    for image_id, image in images.items():
        place = f"{name}, image {image_id}"
        with _well_formed(place):
            row = layout.row_of(image["file_name"], name, place)
            if not any(size := _size(sizes, row)):
                continue
            drawn_at = int(image.get("width") or size[0]), int(image.get("height") or size[1])
            _check_shape(drawn_at, size, place)
            masks = _from_annotations(annotations[image_id], drawn_at, size, place)
        yield row, masks


@contextmanager
def _well_formed(place: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise InvalidDataset(f"{place} lacks the field {error}.") from None
    except (TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise InvalidDataset(f"{place} does not hold COCO masks: {error}.") from None


def _from_annotations(annotations: list[Any], drawn_at: Size, size: Size, place: str) -> Masks:
    width, height = grid = grid_of(size)
    runs = []
    for annotation in annotations:
        segmentation = annotation.get("segmentation")
        if isinstance(segmentation, dict):
            runs.append(_from_run_lengths(segmentation, size, place))
        elif segmentation and any(segmentation):
            runs.append(_from_polygons(segmentation, drawn_at, grid))
        else:
            runs.append(_from_polygons([_corners(annotation["bbox"], drawn_at)], drawn_at, grid))
    return Masks.from_runs(height, width, runs)


def _corners(box: list[float], drawn_at: Size) -> list[float]:
    left, top, width, height = map(float, box)
    if min(width, height) < 0:
        raise ValueError(f"the box {box} is not [x, y, width, height]")
    right, bottom = left + width, top + height
    if 0 < max(right, bottom) <= 1 < min(drawn_at) and min(width, height) < 1:
        raise ValueError(f"the box {box} is in fractions of the image, not in pixels")
    return [left, top, right, top, right, bottom, left, bottom]


def _from_polygons(polygons: list[Any], drawn_at: Size, grid: Size) -> Run:
    outlines = []
    for polygon in polygons if isinstance(polygons[0], list) else [polygons]:
        points = np.array(polygon, float).reshape(-1, 2) / drawn_at
        # pycocotools allocates for every step along an edge, however long it is.
        if not (np.abs(points - 0.5) <= 1.5).all():
            raise ValueError("a polygon or box is far outside the image, or not finite")
        if len(points) >= 3:
            outlines.append((points * grid).ravel().tolist())
    if not outlines:
        return _encode(np.zeros(grid[::-1], bool))
    return coco.merge(coco.frPyObjects(outlines, grid[1], grid[0]))


def _from_run_lengths(segmentation: Run, size: Size, place: str) -> Run:
    """Check and resize a run-length mask.

    pycocotools trusts its input, and decodes only at full size.
    """
    height, width = map(int, segmentation["size"])
    _check_shape((width, height), size, place)
    counts = segmentation["counts"]
    lengths = np.array(_decompress(counts) if isinstance(counts, str) else counts, np.int64)
    if lengths.ndim != 1 or (lengths < 0).any() or math.fsum(lengths) != height * width:
        raise ValueError(f"a mask's run lengths do not add up to its size of {width}x{height}")
    grid = grid_of(size)
    if grid == (width, height):
        return coco.frPyObjects({"size": [height, width], "counts": lengths}, height, width)
    columns = ((np.arange(grid[0]) + 0.5) * width / grid[0]).astype(np.int64)
    rows = ((np.arange(grid[1]) + 0.5) * height / grid[1]).astype(np.int64)
    run_at = np.searchsorted(lengths.cumsum(), columns[:, None] * height + rows, side="right")
    return _encode(run_at.T % 2 == 1)


def _decompress(text: str) -> list[int]:
    """Decode COCO's compressed counts.

    They are signed numbers at five bits a character, most of them stored as differences.
    """
    lengths: list[int] = []
    value = shift = 0
    for byte in text.encode():
        bits = byte - ord("0")
        if not 0 <= bits < 64 or shift > 60:
            raise ValueError("a mask's counts are not COCO's compressed run lengths")
        value |= (bits & 31) << shift
        shift += 5
        if not bits & 32:
            value -= 1 << shift if bits & 16 else 0
            lengths.append(value + lengths[-2] if len(lengths) > 2 else value)
            value = shift = 0
    return lengths
