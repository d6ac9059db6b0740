"""This route lists the live workers."""

from fastapi import APIRouter
from sqlalchemy import select

from l3.client.views import Page, WorkerView
from l3.service.db import lookup
from l3.service.db.tables import JobRow, WorkerRow
from l3_api.dependencies import BackendDep, Paging, Project

router = APIRouter(prefix="/v1/workers", tags=["workers"])


@router.get("")
def list_workers(backend: BackendDep, project: Project, paging: Paging) -> Page[WorkerView]:
    """List the live workers, one for each device. Workers serve every project."""

    def view(row: WorkerRow) -> WorkerView:
        job = running.get(row.id)
        return WorkerView(
            id=row.id,
            host=row.host,
            device=row.device,
            description=row.description,
            busy=job is not None,
            job=job.id if job and job.project_id == project else None,
            created_at=row.created_at,
        )

    with backend.database.read() as session:
        jobs = session.scalars(select(JobRow).filter_by(status="running"))
        running = {job.worker_id: job for job in jobs}
        return paging.page_by(session, WorkerRow.id, lookup.live_workers(backend.database), view)
