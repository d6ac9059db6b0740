"""Draws a dataset from one of MPI3D's .npz files (Gondal et al. 2019), a row at a time."""

import hashlib
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from math import prod
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from l3.core.atomic import check_empty, staging_folder
from l3.core.csv_files import write_table
from l3.core.progress import Progress, silent
from l3.data.split import HELD_OUT, HELD_OUT_SHARE
from l3.errors import InvalidDataset, InvalidSettings

MEMBER = "images.npy"
FACTORS = ("colour", "shape", "size", "camera_height", "background", "horizontal", "vertical")
SIZES = {prod(sizes): sizes for sizes in [(6, 6, 2, 3, 3, 40, 40), (4, 4, 2, 3, 3, 40, 40)]}
"""The number of levels of each factor, by row count: for the three styles, and complex shapes."""
MIN_COUNT = 10
MAX_SIDE = 512

Sizes = tuple[int, ...]


def is_held_out(row: int) -> bool:
    """Whether a row is held out. This depends only on its number, in every style and sample."""
    return hashlib.sha256(b"%d" % row).digest()[0] < 256 * HELD_OUT_SHARE


def write_sample(file: Path, count: int, seed: int, out: Path, progress: Progress = silent) -> None:
    """Write `count` images with their factors and pairs.

    A seed picks the same rows in any style.
    """
    check_empty(out)
    with _images(file) as (stream, shape):
        sizes = SIZES[shape[0]]
        if not MIN_COUNT <= count <= shape[0]:
            raise InvalidSettings(f"Give a count from {MIN_COUNT} to {shape[0]:,}, not {count}.")
        rows, pairs = sample_rows(sizes, count, np.random.default_rng(seed))
        start, length = stream.tell(), prod(shape[1:])
        with staging_folder(out) as folder:
            (folder / "images").mkdir()
            for done, row in enumerate(rows, 1):
                stream.seek(start + row * length)
                pixels = stream.read(length)
                if len(pixels) < length:
                    raise EOFError(f"it ends before row {row:,}")
                Image.frombytes("RGB", (shape[2], shape[1]), pixels).save(folder / _name(row))
                progress("Reading MPI3D", done, len(rows))
            table = ([_name(r), *np.unravel_index(r, sizes), is_held_out(r)] for r in rows)
            write_table(folder / "metadata.csv", ["file_name", *FACTORS, HELD_OUT], table)
            names = ([_name(first), _name(second)] for first, second in pairs)
            write_table(folder / "pairs.csv", ["first", "second"], names)


def sample_rows(
    sizes: Sizes, count: int, rng: np.random.Generator
) -> tuple[list[int], list[tuple[int, int]]]:
    """Return sampled rows in ascending order, and pairs among those that are not held out.

    The training rows are a random walk that changes two factors at each step. Held-out rows are
    drawn independently.
    """
    held = np.fromiter(map(is_held_out, range(prod(sizes))), bool)
    tested = rng.choice(np.flatnonzero(held), round(count * held.mean()), replace=False).tolist()
    walk = [int(rng.choice(np.flatnonzero(~held)))]
    seen = set(walk)
    # A walk visits rows again, so it would take very long to reach nearly all of them.
    while len(seen) < count - len(tested) and len(walk) < 2 * count:
        levels = np.array(np.unravel_index(walk[-1], sizes))
        for factor in rng.permutation(len(sizes))[:2]:
            levels[factor] += rng.integers(1, sizes[factor])
        row = int(np.ravel_multi_index(tuple(levels), sizes, mode="wrap"))
        if not held[row]:
            walk.append(row)
            seen.add(row)
    others = np.setdiff1d(np.flatnonzero(~held), walk)
    rest = rng.choice(others, count - len(tested) - len(seen), replace=False).tolist()
    return sorted([*seen, *rest, *tested]), list(pairwise(walk))


def _name(row: int) -> str:
    return f"images/{row:07d}.png"


@contextmanager
def _images(file: Path) -> Iterator[tuple[IO[bytes], tuple[int, ...]]]:
    """Open the array's bytes at its first row, with its shape. NumPy would load it all."""
    try:
        with zipfile.ZipFile(file) as archive, archive.open(MEMBER) as stream:
            np.lib.format.read_magic(stream)
            shape, by_column, dtype = np.lib.format.read_array_header_1_0(stream)
            frames = len(shape) == 4 and shape[3] == 3 and max(shape[1:3]) <= MAX_SIDE
            if not (frames and shape[0] in SIZES) or by_column or dtype != np.uint8:
                raise InvalidDataset(
                    f"{file.name} holds {dtype} of shape {shape}, and MPI3D's are uint8 RGB frames "
                    f"in {' or '.join(f'{rows:,}' for rows in SIZES)} rows."
                )
            yield stream, shape
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
        raise InvalidDataset(
            f"{file.name} is not an MPI3D .npz file with the key `images`, or is damaged: {error}."
        ) from None
