"""Keeps a cache within its size cap, by dropping the least recently used entries.

Running jobs never lose an entry. A folder that any process has open is skipped, and a job's lease
protects every entry that has been used since the job began. A cache can therefore exceed its cap
while jobs run.
"""

import fcntl
import math
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from l3.core.atomic import write_atomically
from l3.core.cache import ContentCache, holding
from l3.core.cache_usage import CacheUsage
from l3.core.permissions import private_folder

DEFAULT_CAP = 20 * 10**9
FILL = 0.9
"""Trimming leaves a cache this full, so that the next job does not have to trim it again."""
LEASE_SECONDS = 300
"""A lease that no process has locked lapses this long after it was written."""


@dataclass(frozen=True)
class _Kind:
    files: str
    ageing: float = 1
    """How fast its entries age. Those that cost more to compute again age more slowly."""


_SHARDS = "[0-9a-f].sqlite"
_KINDS = {
    "features": _Kind(_SHARDS),
    "masks": _Kind(_SHARDS, ageing=0.1),
    "students": _Kind("*.safetensors", ageing=0.1),
}


@dataclass(frozen=True)
class _Entry:
    """A file, or the records of one file that were last used together."""

    used: float
    size: float
    kind: _Kind
    drop: Callable[[], None]


def usage(cache: Path | None, cap: int | None) -> CacheUsage:
    """Return how much disk space each kind of entry takes."""
    kinds = {
        name: sum(map(_size, cache.glob(f"{name}/*/{kind.files}"))) if cache else 0
        for name, kind in _KINDS.items()
    }
    folder = str(cache) if cache else None
    return CacheUsage(kinds=kinds, total_bytes=sum(kinds.values()), cap_bytes=cap, folder=folder)


@contextmanager
def leased(cache: Path, cap: int | None) -> Iterator[None]:
    """Protect the entries that the block uses, and trim the cache to `cap` if the block succeeds.

    Work that was interrupted does not trim, because it needs its entries to resume.
    """
    lease = private_folder(cache / ".leases") / secrets.token_hex(8)
    with lease.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH)
            print(time.time(), file=file, flush=True)
            yield
        finally:
            lease.unlink(missing_ok=True)
    if cap is not None:
        trim(cache, cap)


def renew_lease(cache: Path, name: str, since: float | None) -> None:
    """Protect the entries used after `since` for a few minutes. With None, end the lease.

    This is for work that is unfinished but has no process, such as a paused job.
    """
    if since is None:
        (cache / ".leases" / name).unlink(missing_ok=True)
    else:
        write_atomically(private_folder(cache / ".leases") / name, str(since).encode())


def mark_used(file: Path) -> None:
    """Record that a cached file is in use. The caller must be `holding` its folder."""
    os.utime(file, ns=(time.time_ns(), file.stat().st_mtime_ns))


def clear(cache: Path) -> None:
    """Drop every entry that no unfinished job has used."""
    trim(cache, 0)


def trim(cache: Path, cap: int) -> None:
    """If the cache exceeds `cap`, drop the least recently used entries that no job needs."""
    if usage(cache, cap).total_bytes <= cap:
        return
    with (private_folder(cache / ".leases") / ".trimming").open("ab") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # Two at once would each skip the other's folders.
        now, protected_from = time.time(), _earliest_lease(cache)
        # Entries' sizes are estimates, so the cache is measured again after each pass.
        while (size := usage(cache, cap).total_bytes) > cap:
            with ExitStack() as locks:
                entries = [e for e in _idle_entries(cache, locks) if e.used < protected_from]
                if not entries:
                    return
                excess = size - FILL * cap
                for entry in sorted(entries, key=lambda e: (e.used - now) * e.kind.ageing):
                    entry.drop()
                    if (excess := excess - entry.size) <= 0:
                        break


def _earliest_lease(cache: Path) -> float:
    """Return when the oldest running job began, or else the present time."""
    earliest = time.time()
    for lease in cache.glob(".leases/[!.]*"):
        with suppress(FileNotFoundError), lease.open("r+") as file:
            with suppress(BlockingIOError):
                if lease.stat().st_mtime < time.time() - LEASE_SECONDS:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    lease.unlink()
                    continue
            # A lease that is still empty belongs to a job that has not used anything yet.
            earliest = min(earliest, float(file.read() or math.inf))
    return earliest


def _idle_entries(cache: Path, locks: ExitStack) -> Iterator[_Entry]:
    """Yield the entries of the folders that nothing has open, and lock those until `locks` ends."""
    for name, kind in _KINDS.items():
        for folder in sorted({file.parent for file in cache.glob(f"{name}/*/{kind.files}")}):
            with suppress(BlockingIOError):
                if kind.files == _SHARDS:
                    records = locks.enter_context(ContentCache(folder, alone=True))
                    for digit, used, size in records.uses():
                        yield _Entry(used, size, kind, partial(records.evict, digit, used))
                else:
                    locks.enter_context(holding(folder, alone=True))
                    for file in folder.glob(kind.files):
                        yield _Entry(file.stat().st_atime, _size(file), kind, file.unlink)


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except FileNotFoundError:  # Another process has just dropped it.
        return 0
