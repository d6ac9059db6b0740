"""Reads precomputed region features, such as bottom-up attention's, from TSV and .npz files."""

import base64
import io
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from l3.data.masks import Masks
from l3.errors import InvalidDataset, InvalidImage

MAX_REGIONS = 100
MAX_WIDTH = 8192
MAX_RECORD_BYTES = 32 * 2**20
LARGEST_VALUE = 6e4
"""The largest allowed feature value, since features are stored as float16."""
BOX_GRID = 64


@dataclass(frozen=True)
class Regions:
    """The features and boxes of one image's R regions."""

    features: NDArray[np.float32]
    """The features, of shape (R, width), with no padding."""
    boxes: NDArray[np.float32]
    """The (R, 4) left, top, right and bottom edges, from 0 to 1, or zeros if the file has none."""
    size: tuple[int, int]
    """The image's width and height, or 1 by 1 where the file does not say."""

    def as_masks(self) -> Masks:
        """Return the boxes as masks, for a method that needs masks."""
        left, top, right, bottom = (BOX_GRID * self.boxes).T[..., None, None]
        y, x = np.mgrid[:BOX_GRID, :BOX_GRID]
        return Masks.encode((left < x + 1) & (x < right) & (top < y + 1) & (y < bottom))


def records_in(path: Path, name: str) -> Iterator[tuple[str, int, int]]:
    """Yield the name of each image's record, and its start and end in the file."""
    try:
        if not is_table(name):
            yield name, 0, path.stat().st_size
            return
        with path.open("rb") as file:
            start = 0
            while line := file.readline(MAX_RECORD_BYTES):
                image_id = line.partition(b"\t")[0].decode("utf-8-sig").strip()
                if line.count(b"\t") not in (0, 5) or "/" in image_id or len(image_id) > 200:
                    raise ValueError("a line does not have its six fields")
                if image_id not in ("", "image_id"):
                    yield f"{name}/{image_id}", start, start + len(line)
                start += len(line)
    except (OSError, ValueError) as error:
        raise InvalidDataset(_not_features(name, error)) from None


def is_table(name: str) -> bool:
    """Whether a name is that of a TSV file.

    The usual download is cut into .tsv.0, .tsv.1 and so on.
    """
    return name.lower().rstrip("0123456789").removesuffix(".").endswith(".tsv")


def is_features(name: str) -> bool:
    return is_table(name) or name.lower().endswith(".npz")


def read_record(root: Path, name: str, start: int, end: int) -> bytes:
    if end - start > MAX_RECORD_BYTES:
        raise InvalidImage(
            f"{name} is over {MAX_RECORD_BYTES >> 20} MiB: not one image's features."
        )
    path = root / name
    try:
        with (path.parent if is_table(path.parent.name) else path).open("rb") as file:
            file.seek(start)
            return file.read(end - start)
    except OSError as error:
        raise InvalidImage(f"{name} cannot be read: {error.strerror}.") from None


def read_regions(record: bytes, name: str) -> Regions:
    """Parse an image's regions from an .npz file, or from one line of a TSV."""
    try:
        features, boxes, size = (_from_npz if record[:2] == b"PK" else _from_line)(record)
        if len(boxes) != len(features) or min(size) < 1 or max(size) >= 2**31:
            raise ValueError("its boxes or its image's size do not fit its features")
        if not ((np.abs(features) < LARGEST_VALUE).all() and np.isfinite(boxes).all()):
            raise ValueError("it has numbers that are not finite, or too large")
        real = features.any(axis=1)
        if not (1 <= real.sum() <= MAX_REGIONS and features.shape[1] <= MAX_WIDTH):
            raise ValueError(
                f"it has {real.sum()} regions of {features.shape[1]} values, and l3 takes 1 to "
                f"{MAX_REGIONS} of at most {MAX_WIDTH}"
            )
    except (
        *(ValueError, TypeError, KeyError, OverflowError, RuntimeError, EOFError, MemoryError),
        *(zipfile.BadZipFile, zlib.error),
    ) as error:
        raise InvalidImage(_not_features(name, error)) from None
    shares = (boxes[real] / np.tile(size, 2)).clip(0, 1).astype(np.float32)
    return Regions(features[real], shares, size)


_Parsed = tuple[NDArray[np.float32], NDArray[np.float32], tuple[int, int]]


def _from_line(line: bytes) -> _Parsed:
    fields = line.split(b"\t")
    if len(fields) != 6:
        raise ValueError("it is neither an .npz file nor a line of six fields")
    width, height, count = map(int, fields[1:4])
    # Python 3 writes bytes into a TSV as b'…'.
    texts = (field.strip().removeprefix(b"b'").removesuffix(b"'") for field in fields[4:])
    boxes, features = (np.frombuffer(base64.b64decode(text), "<f4") for text in texts)
    return features.reshape(count, -1), boxes.reshape(count, 4), (width, height)


def _from_npz(data: bytes) -> _Parsed:
    with np.load(io.BytesIO(data), allow_pickle=False) as file:
        if "x" not in file:
            raise ValueError(f"it has no array `x`, only {', '.join(file)[:200]}")
        if sum(member.file_size for member in file.zip.infolist()) > MAX_RECORD_BYTES:
            raise ValueError(f"it unpacks to over {MAX_RECORD_BYTES >> 20} MiB")
        features = file["x"].astype(np.float32)
        rows, columns = features.shape
        if "bbox" not in file:
            # A feature has more values than an image has regions.
            features = features.T if rows > columns else features
            return features, np.zeros((len(features), 4), np.float32), (1, 1)
        boxes = file["bbox"].astype(np.float32).reshape(-1, 4)
        features = features if rows == len(boxes) else features.T
        if boxes.max() <= 1:  # Fractions of the image.
            return features, boxes, (1, 1)
        if not {"image_w", "image_h"} <= set(file):
            raise ValueError("it has `bbox` in pixels, without `image_w` and `image_h`")
        return features, boxes, (int(file["image_w"].item()), int(file["image_h"].item()))


def _not_features(name: str, error: Exception) -> str:
    return f"{name} does not hold an image's region features: {error}."
