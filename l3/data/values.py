"""Reads labels that are numbers, such as a pose or an angle."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from l3.data.dataset import Dataset
from l3.data.factors import MOSTLY_BLANK, factor_columns, factor_of, unused_columns
from l3.data.labelling.columns import LABEL, mostly_numbers
from l3.data.labelling.units import without_unit
from l3.data.labels import Labels, columns_of, fully_labelled, listed, numbers_of
from l3.errors import InvalidDataset

Floats = NDArray[np.float64]
MAX_COLUMNS = 256
ROUNDED_TURN = 6.3
"""A full turn in radians, rounded to one decimal as a table may have it."""
LARGEST_DIAL = 24
"""Dials and clocks count from 0 to at most this, as in 0 to 10, or the hours of a day."""
_NAMED_UNIT = re.compile(r"(?:^|[\W_])(deg|rad)(?:s|rees?|ians?)?(?:$|[\W_])")


def read_values(
    dataset: Dataset, *, training: bool, columns: Collection[str] = (), angles: Collection[str] = ()
) -> Labels:
    """Read numeric labels for the images that have a value in every column.

    The result's `levels` hold each column's minimum and maximum. `angles` names the columns that
    wrap around. If it is a mapping, it gives the length of each one's full turn, or None.
    """
    wanted = {*(columns or factor_columns(dataset)), *angles}
    levels = {k: without_unit(k, v) if k in wanted else v for k, v in dataset.index.levels.items()}
    dataset = Dataset(dataset.root, replace(dataset.index, levels=levels))
    numeric = [name for name in factor_columns(dataset) if mostly_numbers(levels[name])]
    names = sorted({*(columns or (name for name in numeric if len(levels[name]) > 1)), *angles})
    if training and not columns:
        others = {n for n, why in unused_columns(dataset).items() if why == MOSTLY_BLANK}
        others -= {*names, LABEL}
        if sparse := sorted(n for n in others if len(levels[n]) > 1 and mostly_numbers(levels[n])):
            raise InvalidDataset(
                f"The columns {listed(sparse)} are mostly blank, beside {listed(names)}. Say which "
                "to learn, with `--column` or the setting `columns`."
            )
    if missing := [name for name in names if name not in levels]:
        fix = "Check their names" if training else "Add them, or remove its labels"
        raise InvalidDataset(
            f"The dataset has no values for {listed(missing)}. {fix}. {columns_of(dataset)}"
        )
    if not 1 <= len(names) <= MAX_COLUMNS:
        raise InvalidDataset(
            f"The task needs 1 to {MAX_COLUMNS} columns of numbers in metadata.csv, with values "
            f"that vary, and found {len(names)}. {columns_of(dataset)}"
        )
    factors = {name: factor_of(dataset, name) for name in names}
    codes = np.stack([codes for _, codes in factors.values()], axis=1)
    labels = fully_labelled(dataset, {name: own for name, (own, _) in factors.items()}, codes)
    values = []
    for name, own in labels.levels.items():
        if (numbers := numbers_of(own)) is None:
            raise InvalidDataset(
                f"The column {name!r} holds names such as {own[0]!r}, and the task needs numbers. "
                "Leave it out of `columns`, or choose a task that learns classes."
            )
        values.append(numbers[labels.column(name)])
        if training and not np.ptp(values[-1]):
            raise InvalidDataset(f"The column {name!r} never varies. Leave it out of `columns`.")
        if training and isinstance(angles, Mapping) and name in angles and angles[name] is None:
            _check_unit_is_clear(name, values[-1].min(), values[-1].max())
    ranges = {
        name: [repr(float(column.min())), repr(float(column.max()))]
        for name, column in zip(names, values, strict=True)
    }
    return replace(labels, levels=ranges, codes=labels.codes[:, :0], values=np.stack(values, 1))


def assumed_turn(low: float, high: float) -> float:
    """Return the full turn of an angle whose unit is unstated. Stored checkpoints rely on this."""
    return math.tau if max(high - low, -low, high) <= ROUNDED_TURN else 360.0


def _check_unit_is_clear(name: str, low: float, high: float) -> None:
    """Refuse an angle unless its name or its range confirms the unit that would be assumed."""
    assumed, reach = "deg" if assumed_turn(low, high) == 360 else "rad", max(-low, high)
    if named := _NAMED_UNIT.search(name):
        if named[1] == assumed:
            return
        doubt = "is an unusual range for the unit in its name"
    elif reach <= ROUNDED_TURN:
        doubt = "could be degrees, radians or turns"
    elif low >= 0 and high <= LARGEST_DIAL:
        doubt = "could be degrees, or the marks of a dial or a clock"
    elif reach > 360:
        doubt = "could be degrees over several turns, or another unit such as an encoder's steps"
    else:
        return
    raise InvalidDataset(
        f"The angle {name!r} runs from {low:g} to {high:g}, which {doubt}. Give its unit with "
        f"`--angle` or the setting `angles`: {name}=degrees, {name}=radians, or the length of a "
        f"full turn, as in {name}=1."
    )
