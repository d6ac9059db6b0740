"""Writes a run of scenes as a labelled dataset."""

import csv
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from l3.errors import InvalidDataset, InvalidSettings
from l3.folders import filling
from l3.progress import Progress, silent
from l3.settings import unknown

MAX_COUNT = 2_000_000


def walk(sizes: Sequence[int], count: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """(count, factors) levels, where each row differs from the last in exactly two factors."""
    changing = rng.random((count, len(sizes))).argsort(axis=1) < 2
    offsets = rng.integers(1, sizes, changing.shape) * changing
    return (rng.integers(sizes) + offsets.cumsum(axis=0)) % sizes


def write_scenes(
    kind: str, look: str, count: int, seed: int, out: Path, progress: Progress = silent
) -> None:
    """The same seed gives the same factors in every look."""
    from l3.scenes import arm  # The renderer is slow to import.

    if kind != "arm":
        raise unknown("scene", kind, ["arm"])
    if look not in arm.LOOKS:
        raise unknown("look", look, list(arm.LOOKS))
    if not 1 <= count <= MAX_COUNT or seed < 0:
        raise InvalidSettings(
            f"Give a count from 1 to {MAX_COUNT:,} and a seed of 0 or more, not {count} and {seed}."
        )
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InvalidDataset(f"{out} already holds files. Give a new or empty folder.")

    rng = np.random.default_rng(seed)
    factors = walk(list(arm.FACTORS.values()), count, rng)
    names = [f"images/{index:07d}.png" for index in range(count)]
    renderer = arm.ArmRenderer(look)
    with filling(out) as folder:
        (folder / "images").mkdir()
        (folder / "true-masks").mkdir()
        for index, name in enumerate(names):
            image, truth = renderer.render(factors[index], rng)
            Image.fromarray(image).save(folder / name)
            Image.fromarray(truth).save(folder / "true-masks" / Path(name).name)
            progress(f"Rendering {look} scenes", index + 1, count)
        rows = ([name, *levels] for name, levels in zip(names, factors, strict=True))
        _write_table(folder / "metadata.csv", ["file_name", *arm.FACTORS], rows)
        _write_table(folder / "pairs.csv", ["first", "second"], pairwise(names))


def _write_table(path: Path, header: list[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)
