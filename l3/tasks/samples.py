"""Tiny sample datasets, on which `l3 doctor --full` tries a task's methods."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from l3.core.csv_files import write_table

COLOURS = ("red", "green", "blue")


@dataclass(frozen=True)
class Sample:
    """A task's sample says how to write a tiny labelled dataset, and what to try on it."""

    write: Callable[[Path, int, bool], None]
    """Write this many images into a new folder. The last argument is true for the target domain."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Settings for each method that has them, such as those that make it quick."""
    variants: tuple[tuple[str, Mapping[str, Any]], ...] = ()
    """Methods to try a second time, each with settings that make it run other code."""


@dataclass(frozen=True)
class Square:
    """One image's content: the square's colour, and its column and row from 0 to 2."""

    colour: str
    x: int
    y: int


def squares(labels: Callable[[Square], Mapping[str, object]]) -> Callable[[Path, int, bool], None]:
    """Return a writer of coloured squares with their masks. `labels` gives each one's columns."""

    def write(folder: Path, count: int, is_target: bool) -> None:
        rng, factors, rows = np.random.default_rng(int(is_target)), np.zeros(3, int), []
        (folder / "masks").mkdir(parents=True)
        for index in range(count):
            # Consecutive images differ in exactly two factors, so that they can serve as pairs.
            changed = rng.permutation(3)[:2]
            factors[changed] = (factors[changed] + rng.integers(1, 3, 2)) % 3
            colour, x, y = factors.tolist()
            mask = np.ones((32, 32), np.uint8)
            mask[2 + 9 * y : 12 + 9 * y, 2 + 9 * x : 12 + 9 * x] = 2
            # Each ground has its own pattern, or the images would count as near-duplicates.
            pattern = rng.integers(90, size=(8, 8, 1)).repeat(4, 0).repeat(4, 1)
            pixels = pattern + rng.integers(8, size=(32, 32, 3)) + (120 if is_target else 30)
            pixels[mask == 2] = np.roll([250, 40, 40], colour)
            name = f"{index:03}.png"
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name)
            Image.fromarray(mask).save(folder / "masks" / name)
            rows.append({"file_name": name, **labels(Square(COLOURS[colour], x, y))})
        write_table(folder / "metadata.csv", list(rows[0]), ([*row.values()] for row in rows))

    return write
