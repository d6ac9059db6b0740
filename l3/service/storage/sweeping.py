"""Garbage-collects the files that crashes, failures and broken connections left behind."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import islice

from sqlalchemy import delete, select

from l3.client.views import UNFINISHED, UNSUCCESSFUL
from l3.service.backend import Backend
from l3.service.datasets import deletion
from l3.service.db.tables import DatasetRow, JobRow, UploadRow, WorkerRow, job_datasets, utc_now
from l3.service.errors import log_errors
from l3.service.storage import caches, uploads
from l3.service.storage.store import DELETED_DIGESTS, PARTS, STATE, Section

CACHE_SECONDS, STORE_SECONDS, DAY = 10, 3600, 86_400
_QUERY_BATCH = 500

log = logging.getLogger(__name__)


@contextmanager
def sweeping(backend: Backend, *, store: bool) -> Iterator[None]:
    """Sweep in a background thread for the length of the block.

    Every machine cleans its own cache and mirror. With `store`, which the API sets, the shared
    store is swept too.
    """
    stopping = threading.Event()

    def keep_sweeping() -> None:
        due = 0.0
        while not stopping.wait(CACHE_SECONDS):
            with log_errors(log):
                deletion.clear_caches(backend)
            with log_errors(log):
                caches.trim_all(backend)
            with log_errors(log):
                if time.monotonic() > due:
                    due = time.monotonic() + STORE_SECONDS
                    sweep(backend) if store else trim_mirror(backend)

    threading.Thread(target=keep_sweeping, name="sweeper", daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


def sweep(backend: Backend) -> int:
    """Remove whatever the store no longer needs, and return the number of folders removed."""
    store, oldest = backend.store, utc_now() - timedelta(seconds=backend.settings.keep_seconds)
    with backend.database.write() as session:
        session.execute(delete(WorkerRow).where(WorkerRow.seen < backend.database.clock - DAY))
        stale = session.scalars(select(UploadRow).where(UploadRow.touched_at < oldest)).all()
    removed = sum(uploads.discard(backend, row.project_id, row.id) for row in stale)
    for row in deletion.unfinished(backend):
        with log_errors(log):
            deletion.remove(backend, row)
    for section, job, dataset, is_upload in _with_owners(backend, store.sections()):
        with log_errors(log):  # An error in one folder must not stop the sweep.
            if dataset is not None and dataset.deleted_at and section.name != DELETED_DIGESTS:
                deletion.remove(backend, dataset)
            elif is_upload or not _is_garbage(section, job, oldest.timestamp()):
                continue
            store.remove(path := store.path_of(section))
            with suppress(OSError):
                path.parent.rmdir()
            removed += 1
    trim_mirror(backend)
    log.info("Swept the store", extra={"removed": removed})
    return removed


def trim_mirror(backend: Backend) -> None:
    """Remove mirrored files that have not been used for a day and that no unfinished job reads."""
    if not backend.store.bucket:
        return
    unfinished = select(JobRow.id).where(JobRow.status.in_(UNFINISHED))
    with backend.database.read() as session:
        read = select(job_datasets.c.dataset_id).where(job_datasets.c.job_id.in_(unfinished))
        needed = {*session.scalars(unfinished), *session.scalars(read)}
    for section in list(backend.store.local_sections()):
        if section.modified < time.time() - DAY and section.owner not in needed:
            backend.store.remove_local(backend.store.path_of(section))


def _is_garbage(section: Section, job: JobRow | None, oldest: float) -> bool:
    if job is None:
        # Jobs' rows are never deleted, so any other folder belongs to another database.
        return section.name == PARTS and section.modified < min(oldest, time.time() - DAY)
    if section.name == STATE:
        ended_long_ago = job.finished_at is not None and job.finished_at.timestamp() < oldest
        return job.status == "succeeded" or ended_long_ago
    if not section.name.isdecimal():
        return False
    unsuccessful = job.status in UNSUCCESSFUL
    return int(section.name) < job.attempt + unsuccessful


def _with_owners(
    backend: Backend, sections: Iterable[Section]
) -> Iterator[tuple[Section, JobRow | None, DatasetRow | None, bool]]:
    """Yield each section with its job, its dataset, and whether it belongs to a known upload."""
    remaining = iter(sections)
    while batch := list(islice(remaining, _QUERY_BATCH)):
        ids = {section.owner for section in batch}
        with backend.database.read() as session:
            jobs = {
                row.id: row for row in session.scalars(select(JobRow).where(JobRow.id.in_(ids)))
            }
            found = session.scalars(select(DatasetRow).where(DatasetRow.id.in_(ids)))
            datasets = {row.id: row for row in found}
            uploaded = set(session.scalars(select(UploadRow.id).where(UploadRow.id.in_(ids))))
        for section in {(s.owner, s.name): s for s in batch}.values():
            owner = section.owner
            yield section, jobs.get(owner), datasets.get(owner), owner in uploaded
