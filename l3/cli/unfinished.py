"""The state that an interrupted `l3 run` leaves, so that repeating the command resumes it."""

import hashlib
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel

from l3.core.atomic import write_atomically
from l3.data.formats.files import list_files
from l3.errors import InvalidSettings
from l3.service.settings import ServiceSettings

KEPT_DAYS = 30


class Record(BaseModel):
    """A submitted run: its job, and the id of each of its datasets."""

    asked: str
    """The `fingerprint` of the request. A run is resumed only if this still matches."""
    job: str
    datasets: dict[str, str]


class Unfinished:
    """The saved state for one `--out`. Its folder is also the home of the embedded service."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._file = folder, folder / "run.json"

    def find(self, asked: str) -> Record | None:
        record = self.earlier()
        return record if record and record.asked == asked else None

    def earlier(self) -> Record | None:
        return Record.model_validate_json(self._file.read_bytes()) if self._file.exists() else None

    def keep(self, record: Record) -> None:
        write_atomically(self._file, record.model_dump_json().encode())

    def drop(self) -> None:
        self._file.unlink(missing_ok=True)


@contextmanager
def unfinished_run(service: ServiceSettings, out: Path) -> Iterator[Unfinished]:
    """Lock and yield the state for `out`. Its folder is kept only if it still has a record."""
    runs = service.home / "runs"
    runs.mkdir(parents=True, exist_ok=True)
    for folder in runs.glob("[0-9a-f]" * 24 + "/"):  # The home may hold a user's own runs too.
        with suppress(FileNotFoundError, Timeout):
            if folder.stat().st_mtime < time.time() - KEPT_DAYS * 86_400:
                with FileLock(folder.with_suffix(".lock"), timeout=0):
                    shutil.rmtree(folder)
    run = Unfinished(runs / _digest([out.resolve(), service.url]))
    try:
        lock = FileLock(run.folder.with_suffix(".lock")).acquire(timeout=0)
    except Timeout:
        raise InvalidSettings(f"Another run is writing to {out}. Give another --out.") from None
    with lock:
        if not run.earlier():
            shutil.rmtree(run.folder, ignore_errors=True)
        try:
            yield run
        finally:
            if not run.earlier():
                shutil.rmtree(run.folder, ignore_errors=True)


def fingerprint(asked: Iterable[BaseModel], paths: Iterable[Path]) -> str:
    """Hash a request together with the name, size and modification time of each input file."""

    def facts() -> Iterator[object]:
        yield from (part.model_dump_json() for part in asked)
        for path in map(Path.resolve, paths):
            for file in (path / name for name in list_files(path)) if path.is_dir() else [path]:
                with suppress(OSError):  # Importing the dataset will report this file.
                    stat = file.stat()
                    yield file, stat.st_size, stat.st_mtime_ns

    return _digest(facts())


def _digest(values: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for value in values:
        digest.update(ascii(value).encode())
    return digest.hexdigest()[:24]
