"""Removes a deleted dataset's files, its cached masks and features, and its traces in jobs.

Those traces are the output files that show its images, and any text that may name its files.
"""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from sqlalchemy import Select, delete, or_, select, update
from sqlalchemy.orm import Session

from l3 import catalog
from l3.core.atomic import write_atomically
from l3.core.cache import ContentCache, holding
from l3.errors import InvalidDataset, InvalidSettings
from l3.report.files import imageless_files
from l3.service.backend import Backend
from l3.service.db import lookup
from l3.service.db.tables import DatasetRow, JobRow, LogRow, MetricRow, job_datasets, utc_now
from l3.service.storage import uploads
from l3.service.storage.store import CHECKPOINT_FILE, DELETED_DIGESTS, MASKS, STATE

ERASED = {"erased": True}
"""This replaces the result of a deleted dataset's ingest job, once no row names its files."""
ERASED_CAUSE = "The cause was deleted with the job's dataset, since it may name its files."


def deleted_datasets() -> Select[DatasetRow]:
    return select(DatasetRow).where(DatasetRow.deleted_at.is_not(None))


def remove(backend: Backend, row: DatasetRow) -> None:
    """Remove everything of a deleted dataset except its row.

    It is safe to call this again. If it is interrupted, the next sweep finishes the work.
    """
    store = backend.store
    if row.job.status == "succeeded" and (digests := _digests(backend, row)):
        store.put(digests_file(backend, row), b"".join(digests))
    if row.job.result != ERASED:
        _erase_from_jobs(backend, row)
    if row.forgotten and row.job.status == "succeeded":
        _clear_cache(backend, row)
    if row.job.upload_id:
        uploads.discard(backend, row.project_id, row.job.upload_id)
    store.remove(store.folder(row) / MASKS)
    store.remove(store.output(row.job))


def unfinished(backend: Backend) -> list[DatasetRow]:
    """Return the deleted datasets whose images or file names may still appear in jobs."""
    with backend.database.read() as session:
        return [row for row in session.scalars(deleted_datasets()) if row.job.result != ERASED]


def clear_caches(backend: Backend) -> None:
    """Remove deleted datasets from this machine's cache and mirror.

    This covers deletions made on other machines, and kept masks and features that have expired.
    """
    with backend.database.read() as session:
        rows = session.scalars(deleted_datasets()).all()
    for row in rows:
        if row.job.status != "succeeded" or (cleared := _cleared_marker(backend, row)).exists():
            continue
        if backend.store.bucket and not (mirrored := cleared.with_suffix(".mirror")).exists():
            _clear_mirror(backend, row)
            write_atomically(mirrored, b"")
        if not _is_kept(backend, row):
            _clear_cache(backend, row)


def digests_file(backend: Backend, row: DatasetRow) -> Path:
    """Return the file that lists a deleted dataset's image hashes, for each machine's cleanup."""
    return backend.store.folder(row) / DELETED_DIGESTS / "digests"


def surviving_files(session: Session, job: JobRow) -> set[str]:
    """Return the names of a job's files that may outlive its datasets.

    Only the job's own task is asked, since another task may use the same name for something else.
    """
    scored = select(MetricRow.task).filter_by(job_id=job.id).limit(1)
    name = job.spec.get("task") or session.scalar(scored)
    try:
        return imageless_files(catalog.find_task(name) if name else None)
    except InvalidSettings:  # The task's plug-in is gone.
        return imageless_files(None)


def _is_kept(backend: Backend, row: DatasetRow) -> bool:
    """Say whether a deleted dataset's masks and features should still stay in the cache."""
    oldest = utc_now() - timedelta(seconds=backend.settings.keep_seconds)
    return not row.forgotten and row.deleted_at is not None and row.deleted_at > oldest


def _digests(backend: Backend, row: DatasetRow) -> set[bytes]:
    try:
        return set(map(bytes, backend.store.dataset(row).without_images().index.digests))
    except (FileNotFoundError, InvalidDataset):
        return set()


def _listed_digests(backend: Backend, row: DatasetRow) -> set[bytes]:
    try:
        listed = backend.store.fetch(digests_file(backend, row)).read_bytes()
    except FileNotFoundError:
        return set()
    return {listed[start : start + 32] for start in range(0, len(listed), 32)}


def _clear_cache(backend: Backend, row: DatasetRow) -> None:
    """Drop the masks and features of the images that no other dataset of the project has.

    This does nothing while the list of hashes is not yet written, or while a command is using the
    cache. A later call then does the work.
    """
    if row.job.result != ERASED:
        return
    cache = backend.settings.cache_of(row.project_id)
    with suppress(BlockingIOError), holding(cache, alone=True):
        digests = _listed_digests(backend, row)
        with backend.database.read() as session:
            others = session.scalars(lookup.visible(DatasetRow, row.project_id)).all()
            deleted = session.scalars(deleted_datasets().filter_by(project_id=row.project_id)).all()
        for other in others:
            if digests and other.status == "ready":
                digests -= _digests(backend, other)
        for other in () if row.forgotten else deleted:
            if digests and _is_kept(backend, other):  # Its deletion asked to keep these images.
                digests -= _listed_digests(backend, other)
        for folder in (*cache.glob("masks/*"), *cache.glob("features/*")):
            ContentCache(folder).discard(digest.hex() for digest in digests)
        write_atomically(_cleared_marker(backend, row), b"")


def _clear_mirror(backend: Backend, row: DatasetRow) -> None:
    store = backend.store
    for path in (store.output(row.job), store.folder(row) / MASKS):
        store.remove_local(path)
    for job, kept in _jobs_using(backend, row):
        for file in store.output(job).glob("*"):
            if file.name not in {*kept, CHECKPOINT_FILE}:
                store.remove_local(file)


def _ids_of_jobs_using(row: DatasetRow) -> Select[str]:
    """Return a query for the ids of the jobs that read a dataset, and of their steps."""
    parents = select(job_datasets.c.job_id).where(job_datasets.c.dataset_id == row.id)
    return select(JobRow.id).where(or_(JobRow.id.in_(parents), JobRow.parent_id.in_(parents)))


def _jobs_using(backend: Backend, row: DatasetRow) -> list[tuple[JobRow, set[str]]]:
    """Return each job that read a dataset, with its `surviving_files`."""
    with backend.database.read() as session:
        jobs = session.scalars(select(JobRow).where(JobRow.id.in_(_ids_of_jobs_using(row)))).all()
        return [(job, surviving_files(session, job)) for job in jobs]


def _erase_from_jobs(backend: Backend, row: DatasetRow) -> None:
    """Remove the output files that show the dataset's images, and text that may name its files.

    The files are removed first, because only the rows record which files there are.
    """
    store, job_ids = backend.store, _ids_of_jobs_using(row)
    for job, kept in _jobs_using(backend, row):
        for name in set((job.result or {}).get("files", [])) - kept:
            store.remove(store.output(job) / name)
        if job.attempt and job.status != "succeeded":  # It can never be retried.
            store.remove(store.folder(job) / STATE)
    with backend.database.write() as session:
        # Rows are locked in order, so that two deletions which share a job do not deadlock.
        query = select(JobRow).where(JobRow.id.in_(job_ids)).order_by(JobRow.id)
        for job in session.scalars(query.with_for_update(key_share=True)).all():
            job.error = job.error and ERASED_CAUSE
            if job.result:
                kept = surviving_files(session, job)
                files = [name for name in job.result.get("files", []) if name in kept]
                job.result = job.result | {"files": files, "warnings": []}
        for start in ("Failed: ", "Put off: "):
            causes = update(LogRow).where(
                LogRow.job_id.in_(job_ids), LogRow.message.like(f"{start}%")
            )
            session.execute(causes.values(message=start + ERASED_CAUSE))
        session.execute(delete(LogRow).where(LogRow.job_id == row.id))
        session.execute(update(DatasetRow).filter_by(id=row.id).values(folder=None))
        blank = dict.fromkeys(("error", "progress", "idempotency_key", "request_digest"))
        session.execute(update(JobRow).filter_by(id=row.id).values(spec={}, result=ERASED, **blank))
    row.job.result = ERASED


def _cleared_marker(backend: Backend, row: DatasetRow) -> Path:
    """Return the file whose presence says that this cache has been cleared of the dataset."""
    return backend.settings.cache_of(row.project_id) / DELETED_DIGESTS / row.id
