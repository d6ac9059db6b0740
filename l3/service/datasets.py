"""Adding and deleting datasets."""

from pathlib import Path

from sqlalchemy import select, update

from l3.service import lookup
from l3.service.backend import Backend
from l3.service.errors import Conflict
from l3.service.tables import INGEST, DatasetRow, JobRow, job_datasets, new_id, utc_now
from l3.service.views import UNFINISHED


def draft(project: str, name: str, folder: Path | None = None) -> DatasetRow:
    """A dataset that is not stored yet, but already has its place in the store."""
    job = JobRow(id=new_id(), project_id=project, kind=INGEST, spec={})
    return DatasetRow(
        id=job.id, project_id=project, name=name, folder=str(folder) if folder else None, job=job
    )


def add(backend: Backend, row: DatasetRow) -> None:
    with backend.database.write() as session:
        session.add(row)


def delete(backend: Backend, project: str, id: str) -> None:
    """Remove the service's copy of the files. Checkpoints and metrics stay."""
    with backend.database.write() as session:
        row = lookup.find(session, DatasetRow, project, id, lock=True)
        user = session.scalar(
            select(JobRow)
            .join(job_datasets, job_datasets.c.job_id == JobRow.id)
            .where(job_datasets.c.dataset_id == id, JobRow.status.in_(UNFINISHED))
        )
        if user is not None:
            raise Conflict(
                f"Dataset {row.name!r} is needed by {user.kind} job {user.id}. Wait for that "
                "job, or cancel it."
            )
        row.deleted_at = utc_now()
        session.execute(
            update(JobRow)
            .where(JobRow.id == id, JobRow.status.in_(UNFINISHED))
            .values(status="cancelled", finished_at=utc_now(), lease_until=None)
        )
    backend.store.discard(row.job)
