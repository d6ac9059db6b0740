"""What goes with a deleted dataset: its files, pictures of it, and its masks and features."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from l3.cache import ContentCache, holding
from l3.errors import InvalidDataset
from l3.folders import write_whole
from l3.service import lookup, uploads
from l3.service.backend import Backend
from l3.service.store import FORGOTTEN, MASKS
from l3.service.tables import DatasetRow, JobRow, job_datasets

SHOWING_IMAGES = frozenset(
    {"masks.jsonl", "preview.png", "results.png", "answers.png", "weights.png", "traversals.png"}
)


def remove(backend: Backend, row: DatasetRow) -> None:
    """Its own files go last, so that a sweep which finds them does all of this again."""
    store = backend.store
    if row.forgotten and row.job.status == "succeeded":
        if digests := _digests(backend, row):  # If not, the list is there from the first time.
            store.put(_list_of(backend, row), b"".join(digests))
        _remove_pictures(backend, row)
        _clear_cache(backend, row)
    if row.job.upload_id:
        uploads.discard(backend, row.project_id, row.job.upload_id)
    store.remove(store.folder(row) / MASKS)
    store.remove(store.output(row.job))


def clear_caches(backend: Backend) -> None:
    """Catch this machine's cache up with the deletions that others have served."""
    with backend.database.read() as session:
        rows = session.scalars(select(DatasetRow).where(DatasetRow.deleted_at.is_not(None))).all()
    for row in rows:
        if row.job.status == "succeeded" and not _mark_of(backend, row).exists():
            if backend.store.bucket:
                _clear_mirror(backend, row)
            if row.forgotten:
                _clear_cache(backend, row)
            else:
                write_whole(_mark_of(backend, row), b"")


def _digests(backend: Backend, row: DatasetRow) -> set[bytes]:
    try:
        return set(map(bytes, backend.store.dataset(row).without_images().index.digests))
    except (FileNotFoundError, InvalidDataset):
        return set()


def _clear_cache(backend: Backend, row: DatasetRow) -> None:
    """Of the images that no other dataset of the project has.

    It is left for a later call while the list is not written, or a command works in the cache.
    """
    cache = backend.settings.cache_of(row.project_id)
    with suppress(FileNotFoundError, BlockingIOError), holding(cache, alone=True):
        listed = backend.store.fetch(_list_of(backend, row)).read_bytes()
        digests = {listed[start : start + 32] for start in range(0, len(listed), 32)}
        with backend.database.read() as session:
            others = session.scalars(lookup.visible(DatasetRow, row.project_id)).all()
        for other in others:
            if other.status == "ready":
                digests -= _digests(backend, other)
        for folder in (*cache.glob("masks/*"), *cache.glob("features/*")):
            ContentCache(folder).forget(digest.hex() for digest in digests)
        write_whole(_mark_of(backend, row), b"")


def _clear_mirror(backend: Backend, row: DatasetRow) -> None:
    store = backend.store
    pictures = (store.output(job) / name for job in _users(backend, row) for name in SHOWING_IMAGES)
    for path in (store.output(row.job), store.folder(row) / MASKS, *pictures):
        store.remove_here(path)


def _users(backend: Backend, row: DatasetRow) -> Sequence[JobRow]:
    users = select(JobRow).join(job_datasets, job_datasets.c.job_id == JobRow.id)
    with backend.database.read() as session:
        return session.scalars(users.where(job_datasets.c.dataset_id == row.id)).all()


def _remove_pictures(backend: Backend, row: DatasetRow) -> None:
    for job in _users(backend, row):
        result = job.result or {}
        if showing := SHOWING_IMAGES.intersection(result.get("files", [])):
            for name in showing:
                backend.store.remove(backend.store.output(job) / name)
            kept = [name for name in result["files"] if name not in showing]
            with backend.database.write() as session:
                session.get_one(JobRow, job.id).result = result | {"files": kept}


def _list_of(backend: Backend, row: DatasetRow) -> Path:
    return backend.store.folder(row) / FORGOTTEN / "digests"


def _mark_of(backend: Backend, row: DatasetRow) -> Path:
    return backend.settings.cache_of(row.project_id) / FORGOTTEN / row.id
