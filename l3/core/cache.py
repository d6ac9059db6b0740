"""The on-disk cache of masks and features, keyed by a hash of each image's content."""

import fcntl
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from string import hexdigits
from typing import Any

from l3.core.permissions import private_folder


@contextmanager
def holding(cache: Path, *, alone: bool = False) -> Iterator[None]:
    """Hold a shared lock on a project's cache.

    With `alone`, the lock is exclusive, and BlockingIOError is raised if the cache is in use.
    """
    with (private_folder(cache) / ".lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        yield


class ContentCache:
    """A map from image digests to bytes, sharded over 16 SQLite files by the first hex digit.

    SQLite gives random access in bounded memory, writes that survive a kill intact, and locks that
    let several workers fill one cache.
    """

    def __init__(self, folder: Path | None) -> None:
        """Open the cache in `folder`, or keep the records in memory if that is None."""
        if folder:
            private_folder(folder)
        self._folder = folder
        self._shards: dict[str, sqlite3.Connection] = {}

    def __contains__(self, digest: str) -> bool:
        return self._select("1", digest) is not None

    def __getitem__(self, digest: str) -> bytes:
        value = self.get(digest)
        if value is None:
            raise KeyError(digest)
        return value

    def get(self, digest: str) -> bytes | None:
        """Return the record of this image, or None if there is none."""
        row = self._select("value", digest)
        return None if row is None else row[0]

    def start_of(self, digest: str, size: int) -> bytes:
        """Return the first `size` bytes of a record, without reading the rest."""
        row = self._select("rowid", digest)
        if row is None:
            raise KeyError(digest)
        with self._shard(digest[0]).blobopen("records", "value", row[0], readonly=True) as blob:
            return blob.read(size)

    def update(self, records: Iterable[tuple[str, bytes]]) -> None:
        """Store records durably. An existing record is never replaced, so readers always agree."""
        rows = defaultdict(list)
        for digest, value in records:
            rows[digest[0]].append((bytes.fromhex(digest), value))
        for digit, shard_rows in rows.items():
            with self._shard(digit) as shard:
                shard.executemany("INSERT OR IGNORE INTO records VALUES (?, ?)", shard_rows)

    def digests(self) -> set[str]:
        rows = (
            self._shard(digit).execute("SELECT digest FROM records") for digit in hexdigits[:16]
        )
        return {digest.hex() for shard in rows for (digest,) in shard}

    def discard(self, digests: Iterable[str]) -> None:
        """Delete these records, and overwrite their bytes on disk."""
        for digit, own in groupby(sorted(digests), key=itemgetter(0)):
            with self._shard(digit) as shard:
                shard.execute("PRAGMA secure_delete = ON")
                rows = ((bytes.fromhex(digest),) for digest in own)
                shard.executemany("DELETE FROM records WHERE digest = ?", rows)

    def __del__(self) -> None:
        for shard in getattr(self, "_shards", {}).values():
            shard.close()

    def _select(self, column: str, digest: str) -> tuple[Any] | None:
        query = f"SELECT {column} FROM records WHERE digest = ?"
        rows = self._shard(digest[0]).execute(query, (bytes.fromhex(digest),)).fetchall()
        return rows[0] if rows else None

    def _shard(self, digit: str) -> sqlite3.Connection:
        if digit not in self._shards:
            file = self._folder / f"{digit}.sqlite" if self._folder else ":memory:"
            shard = sqlite3.connect(file, timeout=600, check_same_thread=False)
            if not shard.execute("PRAGMA page_count").fetchone()[0]:
                shard.execute("PRAGMA auto_vacuum = FULL")
            shard.execute(
                "CREATE TABLE IF NOT EXISTS records (digest BLOB PRIMARY KEY, value BLOB NOT NULL)"
            )
            self._shards[digit] = shard
        return self._shards[digit]


class ReadOnlyCache(ContentCache):
    """A cache that reads a folder's records, and keeps new ones only while this object lives."""

    def __init__(self, folder: Path | None) -> None:
        super().__init__(folder if folder and folder.is_dir() else None)
        self._new: dict[str, bytes] = {}

    def __contains__(self, digest: str) -> bool:
        return digest in self._new or super().__contains__(digest)

    def get(self, digest: str) -> bytes | None:
        return self._new[digest] if digest in self._new else super().get(digest)

    def update(self, records: Iterable[tuple[str, bytes]]) -> None:
        self._new.update(records)
