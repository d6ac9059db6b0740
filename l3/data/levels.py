"""Helpers for coded columns, which hold distinct values (levels) and an index for each row."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from l3.data.dataset import Dataset
from l3.data.index import BLANK


def column_of(dataset: Dataset, name: str) -> tuple[list[str], NDArray[np.int32]]:
    """Return a column's levels, and each file's index into them."""
    return dataset.index.levels[name], dataset.index.codes[
        :, list(dataset.index.levels).index(name)
    ]


def renamed_levels(
    levels: list[str],
    codes: NDArray[np.int32],
    rename: Callable[[str], str],
    order: Callable[[str], float] | None = None,
) -> tuple[list[str], NDArray[np.int32]]:
    """Rename a column's levels. Those that get the same name merge, and `""` becomes blank."""
    names = [rename(level) for level in levels]
    kept = [name for name in dict.fromkeys(names) if name]
    if order:
        kept.sort(key=order)
    places = {name: place for place, name in enumerate(kept)}
    return kept, np.array([*(places.get(name, BLANK) for name in names), BLANK], np.int32)[codes]


def places_in(known: NDArray[np.integer], wanted: NDArray[np.integer]) -> NDArray[np.int64]:
    """Return the index in `known` of each wanted number, or `BLANK` if it is absent."""
    lookup = np.full(max(known.max(initial=0), wanted.max(initial=0)) + 1, BLANK, np.int64)
    lookup[known] = np.arange(len(known))
    return lookup[wanted]
