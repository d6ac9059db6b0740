"""Output that appears whole or not at all."""

import csv
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from l3.errors import InvalidDataset


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """A scratch folder whose entries move into `folder` if the block succeeds."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
        yield Path(scratch)
        for entry in Path(scratch).iterdir():
            entry.replace(folder / entry.name)


def write_whole(path: Path, content: bytes | memoryview) -> None:
    with filling(path.parent) as scratch, (scratch / path.name).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def check_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InvalidDataset(f"{folder} already holds files. Give a new or empty folder.")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)


def not_a_formula(text: str) -> str:
    """A user's text, as a cell that a spreadsheet will not run."""
    return f"'{text}" if re.match(r"\s*[=+@-]", text) else text
