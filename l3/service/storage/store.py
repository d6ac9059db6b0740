"""The file store. Each attempt has its own folder, so a stale attempt overwrites nothing.

    projects/PROJECT/JOB/ATTEMPT/   what an attempt made; it never changes once published
    projects/PROJECT/JOB/state/     what training has saved
    projects/PROJECT/UPLOAD/parts/  the parts of an upload

Work is done on local paths. With a bucket, they are a mirror: files are published to the bucket,
and fetched where they are missing. A folder of images is one tar there.
"""

import os
import shutil
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from l3.core.atomic import staging_folder, write_atomically
from l3.core.progress import Progress, silent
from l3.data.dataset import Dataset
from l3.data.formats.archive import extract_tree
from l3.service.errors import Unavailable
from l3.service.ids import ID_PATTERN
from l3.service.settings import ServiceSettings
from l3.service.storage.bucket import Bucket

if TYPE_CHECKING:  # Each import of a dataset starts a process, which need not load SQLAlchemy.
    from l3.service.db.tables import CheckpointRow, DatasetRow, JobRow, Owned, UploadRow

CHECKPOINT_FILE = "checkpoint.safetensors"
STATE, PARTS, MASKS, DELETED_DIGESTS = "state", "parts", "masks", "forgotten"


@dataclass(frozen=True)
class Section:
    """One folder of a job or upload, such as an attempt's. `owner` is the job's or upload's id."""

    project: str
    owner: str
    name: str
    modified: float


class Store:
    """Maps rows to their files, and keeps the local mirror in step with the bucket, if any."""

    def __init__(self, settings: ServiceSettings) -> None:
        self.root = settings.store_folder
        self.bucket = Bucket.at(str(settings.store_url), settings) if settings.in_bucket else None

    def folder(self, row: "Owned") -> Path:
        return self.root / "projects" / row.project_id / row.id

    def output(self, job: "JobRow") -> Path:
        """Return the output folder of the job's latest attempt."""
        return self.folder(job) / str(job.attempt)

    def dataset(self, row: "DatasetRow", attempt: "JobRow | None" = None) -> "DatasetFiles":
        result, began = row.job.result or {}, row.job.started_at or row.created_at
        in_place = None if result.get("unpacked") else row.folder
        output = self.output(attempt or row.job)
        return DatasetFiles(self, output, in_place, result.get("stamp"), began.timestamp())

    def checkpoint(self, row: "CheckpointRow") -> "StoredFile":
        return StoredFile(self, self.output(row.job) / CHECKPOINT_FILE)

    def upload(self, row: "UploadRow") -> list["StoredFile"]:
        return [StoredFile(self, self.folder(row) / PARTS / name) for name in row.parts]

    def publish(self, path: Path, progress: Progress = silent) -> None:
        """Make a file, or a folder's entries, durable: upload them, or flush them to disk."""
        entries = sorted(path.iterdir()) if path.is_dir() else [path]
        for done, entry in enumerate(entries):
            if self.bucket and entry.is_dir():
                progress("Storing", done, len(entries))
                self._put_as_tar(entry)
            elif self.bucket:
                self.bucket.put(self._key(entry), entry)
            elif entry.is_dir():
                os.sync()  # Flushing each image separately would take minutes.
            else:
                _flush(entry)
        if not self.bucket:
            for folder in (path / "_").parents[:4]:
                _flush(folder)

    def put(self, file: Path, content: bytes) -> None:
        """Write and publish a file. If publishing fails, the local copy is removed too."""
        write_atomically(file, content)
        try:
            self.publish(file)
        except BaseException:
            file.unlink(missing_ok=True)
            raise

    def fetch(self, file: Path) -> Path:
        """Return a file's local path, after downloading it if the mirror lacks it."""
        if self.bucket and not file.exists():
            self.bucket.get(self._key(file), file)
        elif self.bucket:
            os.utime(file.parent)  # The mirror is trimmed by last use.
        return file

    def fetch_tree(self, folder: Path) -> Path:
        """Return a folder's local path, after unpacking its tar if the mirror lacks it."""
        if self.bucket and not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_name(f".{folder.name}.lock")):
                if not folder.exists():
                    with staging_folder(folder.parent) as scratch:
                        self.bucket.get(f"{self._key(folder)}.tar", packed := scratch / "packed")
                        extract_tree(packed, scratch / folder.name)
                        packed.unlink()
        return folder

    def fetch_all(self, folder: Path, refresh: bool = False) -> Path:
        """Download everything under a folder. With `refresh`, local files are replaced."""
        for entry in self.bucket.entries(f"{self._key(folder)}/") if self.bucket else ():
            path = self.root / entry.key
            if refresh:
                path.unlink(missing_ok=True)
            self.fetch_tree(path.with_suffix("")) if path.suffix == ".tar" else self.fetch(path)
        return folder

    def remove(self, path: Path) -> None:
        self.remove_local(path)
        if self.bucket:
            key = self._key(path)
            found = (entry.key for entry in self.bucket.entries(key))
            self.bucket.delete([k for k in found if k == key or k.startswith(f"{key}/")])

    def remove_local(self, path: Path) -> None:
        shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)

    def sections(self) -> Iterator[Section]:
        """Yield every section in the store. A bucket yields a section once for each file."""
        if not self.bucket:
            yield from self.local_sections()
            return
        for entry in self.bucket.entries("projects/"):
            if len(parts := entry.key.split("/")) > 4 and ID_PATTERN.fullmatch(parts[2]):
                yield Section(parts[1], parts[2], parts[3], entry.modified)

    def local_sections(self) -> Iterator[Section]:
        for path in self.root.glob("projects/*/*/*"):
            with suppress(FileNotFoundError):
                if ID_PATTERN.fullmatch(path.parts[-2]):  # Anything else is the user's own.
                    yield Section(path.parts[-3], path.parts[-2], path.name, path.stat().st_mtime)

    def path_of(self, section: Section) -> Path:
        return self.root / "projects" / section.project / section.owner / section.name

    def check(self) -> None:
        """Raise `Unavailable` if the store cannot be used."""
        if not (os.access(self.root, os.W_OK) and shutil.disk_usage(self.root).free):
            raise Unavailable("The store's folder is full, or cannot be written to.")
        if self.bucket:
            self.bucket.check()

    def _put_as_tar(self, folder: Path) -> None:
        assert self.bucket
        packed = folder.with_name(f".{folder.name}.tar")
        try:
            with tarfile.open(packed, "w") as archive:
                archive.add(folder, ".")
            self.bucket.put(f"{self._key(folder)}.tar", packed)
        finally:
            packed.unlink(missing_ok=True)

    def _key(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()


@dataclass(frozen=True)
class StoredFile:
    """A file in the store, which may have to be fetched before it is read."""

    store: Store
    path: Path

    def fetch(self) -> Path:
        return self.store.fetch(self.path)


@dataclass(frozen=True)
class DatasetFiles:
    """The locations of a dataset's images, index and thumbnails."""

    store: Store
    output: Path
    in_place: str | None
    stamp: str | None = None
    """For a folder read in place, the digest of its files' names, sizes and times at import."""
    read_at: float = 0
    """The time of the import, in seconds since 1970."""

    @property
    def root(self) -> Path:
        return Path(self.in_place) if self.in_place else self.output / "files"

    @property
    def index(self) -> Path:
        return self.output / "index"

    def thumbnail(self, number: int) -> Path:
        return self.output / f"thumbnail-{number}.jpg"

    def open(self) -> Dataset:
        if not self.in_place:
            self.store.fetch_tree(self.root)
        return self.without_images()

    def without_images(self) -> Dataset:
        """Open the dataset with only its index fetched, which is enough to validate a request."""
        return Dataset.open(self.root, self.store.fetch(self.index))


def _flush(path: Path) -> None:
    if path.exists():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def concatenate(parts: Sequence[StoredFile], out: Path) -> Path:
    """Join an upload's parts into the file `out`, and return its path."""
    with out.open("wb") as whole:
        for part in parts:
            with part.fetch().open("rb") as file:
                shutil.copyfileobj(file, whole, 2**20)
            if part.store.bucket:
                part.path.unlink(missing_ok=True)
    return out
