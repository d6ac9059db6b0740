"""Adds datasets to a project, and marks them as deleted."""

import logging

from sqlalchemy import select, update

from l3.client.views import UNFINISHED
from l3.data.options import NO_OPTIONS, ReadOptions
from l3.service.access.idempotency import IdempotencyColumns
from l3.service.backend import Backend
from l3.service.datasets import deletion
from l3.service.db import lookup
from l3.service.db.tables import INGEST, DatasetRow, JobRow, job_datasets, utc_now
from l3.service.errors import Conflict, Unavailable
from l3.service.ids import ID_PATTERN, new_id
from l3.service.jobs import submission
from l3.service.storage import uploads

log = logging.getLogger(__name__)


def add(
    backend: Backend,
    project: str,
    name: str,
    key_columns: IdempotencyColumns,
    options: ReadOptions = NO_OPTIONS,
    *,
    upload: str | None = None,
    folder: str | None = None,
    url: str | None = None,
) -> str:
    """Queue the import of a dataset, and return its id.

    Give exactly one of `upload`, `folder` (which is read in place) and `url` (in a bucket).
    """
    spec = {name: value for name, value in (("url", url), ("options", options.given)) if value}
    job = JobRow(
        id=new_id(), project_id=project, kind=INGEST, spec=spec, upload_id=upload, **key_columns
    )
    with backend.database.write() as session:
        submission.check_queue_limit(backend, session, project, 1)
        if upload is not None:
            uploads.find_complete(session, project, upload, lock=True)
        session.add(DatasetRow(id=job.id, project_id=project, name=name, folder=folder, job=job))
    return job.id


def delete(backend: Backend, project: str, id: str, keep_derived: bool = False) -> None:
    """Delete a dataset's files and what was derived from them. Checkpoints and metrics stay.

    With `keep_derived`, its cached masks and features stay until they expire, or until the dataset
    is deleted again without it.
    """
    with backend.database.write() as session:
        kept = deletion.deleted_datasets().filter_by(project_id=project, id=id, forgotten=False)
        row = session.scalar(kept) if ID_PATTERN.fullmatch(id) and not keep_derived else None
        row = row or lookup.find(session, DatasetRow, project, id, lock=True)
        using_job = session.scalar(
            select(JobRow)
            .join(job_datasets, job_datasets.c.job_id == JobRow.id)
            .where(job_datasets.c.dataset_id == id, JobRow.status.in_(UNFINISHED))
        )
        if using_job is not None:
            raise Conflict(
                f"Dataset {row.name!r} is needed by {using_job.kind} job {using_job.id}. "
                "Wait for that job, or cancel it."
            )
        row.deleted_at, row.forgotten = row.deleted_at or utc_now(), not keep_derived
        session.execute(
            update(JobRow)
            .where(JobRow.id == id, JobRow.status.in_(UNFINISHED))
            .values(status="cancelled", finished_at=utc_now(), lease_until=None)
        )
    try:
        deletion.remove(backend, row)
    except (Unavailable, OSError) as error:
        log.warning("The next sweep will finish deleting dataset %s: %s", id, error)
