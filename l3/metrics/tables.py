"""This scores any model's latents, from a table of latents and a table of factors."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l3.data.factors import MAX_TEXT_LEVELS
from l3.data.formats.tables import Table, as_number, read_table
from l3.data.labelling.columns import ID_COLUMNS, is_free_text, mostly_numbers
from l3.errors import InvalidDataset
from l3.metrics.disentanglement import MIN_SAMPLES, DciModel, disentanglement_scores

_KEY = "file_name"


def score_tables(
    latents_csv: Path, factors_csv: Path, seed: int = 0, dci_model: DciModel = "fast"
) -> tuple[dict[str, float], int]:
    """Return the scores, and the number of rows that were scored.

    Rows are matched by `file_name` or an id column that both tables have, or else by position.
    """
    latents, factors = (
        read_table(path, path.name, numbers_may_lack_header=True)
        for path in (latents_csv, factors_csv)
    )
    order = _matching_rows(latents, factors)
    if len(order) < MIN_SAMPLES:
        raise InvalidDataset(f"{latents.name} has {len(order)} rows, and needs {MIN_SAMPLES}.")
    points = np.stack([_numbers(latents, name) for name in _measured(latents)], axis=1)
    values = [_factor(factors, name)[order] for name in _measured(factors)]
    if not any((column != column[0]).any() for column in values):
        raise InvalidDataset(f"No factor of {factors.name} varies, so there is nothing to score.")
    scores = disentanglement_scores(points, values, seed, dci_model)
    if not scores:
        raise InvalidDataset("Scores need at least two latents or two factors that vary.")
    return scores, len(order)


def _matching_rows(latents: Table, factors: Table) -> list[int]:
    """Return the row of factors that belongs to each row of latents."""
    shared = latents.columns.keys() & factors.columns.keys()
    key = next((name for name in (_KEY, *sorted(ID_COLUMNS)) if name in shared), None)
    if key is None:
        if len(latents.lines) != len(factors.lines):
            raise InvalidDataset(
                f"{latents.name} has {len(latents.lines)} rows and {factors.name} has "
                f"{len(factors.lines)}. Give both the same rows, or a {_KEY} column."
            )
        return list(range(len(latents.lines)))
    rows = {name: row for row, name in enumerate(_keys(factors, key))}
    wanted = _keys(latents, key)
    for row, name in enumerate(wanted):
        if name not in rows:
            raise InvalidDataset(f"{latents.place(row)}: {factors.name} has no row for {name!r}.")
    return [rows[name] for name in wanted]


def _keys(table: Table, column: str) -> list[str]:
    keys = [name.replace("\\", "/") for name in table.columns[column]]
    for name, count in Counter(keys).most_common(1):
        if count > 1:
            raise InvalidDataset(f"{table.name} has {count} rows for {name!r}. Keep one.")
    return keys


def _measured(table: Table) -> list[str]:
    names = [name for name in table.columns if name not in {_KEY, "group", *ID_COLUMNS}]
    if not names:
        raise InvalidDataset(f"{table.name} has no column of values.")
    return names


def _numbers(table: Table, column: str) -> NDArray[np.float64]:
    numbers = [as_number(cell) for cell in table.columns[column]]
    if None in numbers:
        row = numbers.index(None)
        raise InvalidDataset(
            f"{table.place(row)}: {column} is {table.columns[column][row]!r}, and must be a "
            "finite number."
        )
    return np.array(numbers, np.float64)


def _factor(table: Table, column: str) -> NDArray[Any]:
    cells = table.columns[column]
    levels = set(cells)
    if mostly_numbers(levels):
        return _numbers(table, column)
    if "" in levels:
        raise InvalidDataset(f"{table.place(cells.index(''))}: {column} is blank. Fill it in.")
    if len(levels) > MAX_TEXT_LEVELS or is_free_text(levels, len(cells)):
        raise InvalidDataset(
            f"{table.name}: {column} has {len(levels):,} different names in {len(cells):,} rows, "
            f"so it is not a factor. Remove it, or call it {_KEY} in both tables."
        )
    return np.array(cells)
