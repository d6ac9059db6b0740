"""Writes predictions to a file as they are made. This module imports no torch."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, get_args

from l3.core.atomic import staging_folder
from l3.core.cells import Cell
from l3.core.csv_files import escape_formula, write_table
from l3.core.jsontext import to_json
from l3.errors import InvalidSettings

Format = Literal["csv", "json", "jsonl", "parquet"]
Prediction = Mapping[str, Any]
Tabulate = Callable[[Prediction], dict[str, Cell]]

_CELLS_PER_ROW_GROUP = 500_000


def format_of(path: Path) -> str:
    """Return the format that a file's ending names, or refuse the ending."""
    if (ending := path.suffix.lower().removeprefix(".")) not in get_args(Format):
        endings = ", ".join(f".{name}" for name in get_args(Format))
        raise InvalidSettings(
            f"The name {path.name!r} does not say how to write predictions. End it with one of "
            f"{endings}."
        )
    return ending


def write_predictions(path: Path, predictions: Iterable[Prediction], tabulate: Tabulate) -> None:
    """Write the file whole or not at all, in the format that its ending names."""
    ending = format_of(path)
    with staging_folder(path.parent) as scratch, (scratch / path.name).open("wb") as file:
        if ending == "json":
            file.writelines(json_document(predictions))
        elif ending == "jsonl":
            file.writelines(to_json(prediction) + b"\n" for prediction in predictions)
        else:
            write = _write_csv if ending == "csv" else _write_parquet
            write(scratch / path.name, *_as_table(map(tabulate, predictions)))
        file.flush()
        os.fsync(file.fileno())


def json_document(predictions: Iterable[Prediction], **others: object) -> Iterator[bytes]:
    """Yield `{"predictions": […], **others}` in pieces, with a line for each prediction.

    Nothing is yielded before the first prediction is made, so a model that fails to load prints
    no half document.
    """
    lines = map(to_json, predictions)
    yield b'{"predictions": [\n' + next(lines, b"")
    yield from (b",\n" + line for line in lines)
    rest = (b", %b: %b" % (to_json(name), to_json(value)) for name, value in others.items())
    yield b"\n]%b}\n" % b"".join(rest)


def _as_table(rows: Iterator[dict[str, Cell]]) -> tuple[dict[str, Cell], Iterator[list[Cell]]]:
    """Return the first row, which decides the columns, and every row's cells in their order."""
    first = next(rows, {})

    def cells(row: dict[str, Cell]) -> list[Cell]:
        if odd := row.keys() ^ first.keys():
            raise InvalidSettings(
                f"Only some of the predictions have the column {min(odd)!r}, so they do not fit "
                "one table. Write them as .jsonl."
            )
        return [row[name] for name in first]

    return first, map(cells, chain([first] if first else [], rows))


def _write_csv(path: Path, first: dict[str, Cell], rows: Iterator[list[Cell]]) -> None:
    write_table(
        path,
        [escape_formula(name) for name in first],
        ([escape_formula(c) if isinstance(c, str) else c for c in row] for row in rows),
    )


def _write_parquet(path: Path, first: dict[str, Cell], rows: Iterator[list[Cell]]) -> None:
    import pyarrow as pa  # It is slow to import.
    from pyarrow import parquet

    # A column that starts with a whole number may go on with fractions.
    types = {bool: pa.bool_(), int: pa.float64(), float: pa.float64()}
    schema = pa.schema([(name, types.get(type(c), pa.string())) for name, c in first.items()])
    size = max(1, _CELLS_PER_ROW_GROUP // max(1, len(first)))
    with parquet.ParquetWriter(path, schema) as writer:
        while group := list(islice(rows, size)):
            writer.write_batch(pa.record_batch([*zip(*group, strict=True)], schema=schema))
