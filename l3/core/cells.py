"""Turns a JSON object into the cells of one row of a table."""

from collections.abc import Mapping
from typing import Any

from l3.core.jsontext import to_json

Cell = str | float | bool | None


def flattened(values: Mapping[Any, Any], prefix: str = "") -> dict[str, Cell]:
    """Give each entry of an object, and each number of a list, a column named `PARENT.KEY`.

    Other lists can differ in length from row to row, so each becomes one cell of JSON text.
    """
    cells: dict[str, Cell] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict):
            cells |= flattened(value, f"{name}.")
        elif not isinstance(value, list | tuple):
            cells[name] = value
        elif value and all(isinstance(item, int | float) for item in value):
            cells |= flattened(dict(enumerate(value)), f"{name}.")
        else:
            cells[name] = to_json(value).decode()
    return cells
