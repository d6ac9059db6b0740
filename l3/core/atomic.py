"""Atomic writes: an output file appears complete or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from l3.errors import InvalidDataset


@contextmanager
def staging_folder(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder, and move its entries into `folder` if the block succeeds."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
        yield Path(scratch)
        for entry in Path(scratch).iterdir():
            entry.replace(folder / entry.name)


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    with staging_folder(path.parent) as scratch, (scratch / path.name).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def check_empty(folder: Path) -> None:
    """Refuse an output folder that holds files, which `staging_folder` could overwrite."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InvalidDataset(f"{folder} already holds files. Give a new or empty folder.")
