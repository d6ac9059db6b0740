from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

import anyio
from fastapi import APIRouter, Body, Depends
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from fastapi.sse import EventSourceResponse

from l3.service import jobs, lookup
from l3.service.errors import NotFound
from l3.service.specs import JobSpec
from l3.service.tables import JobRow
from l3.service.views import UNFINISHED, JobView, Page, Status
from l3_api.dependencies import Filter, Paging, Project, TheBackend
from l3_api.presenting import SHOWN_STATUS, job_view

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

_EVENT_SECONDS = 0.25


@router.post("", status_code=202)
def submit_job(
    spec: Annotated[JobSpec, Body(discriminator="kind")], backend: TheBackend, project: Project
) -> JobView:
    """Check a job, and queue it."""
    return get_job(jobs.submit(backend, project, spec), backend, project)


@router.get("")
def list_jobs(
    backend: TheBackend,
    project: Project,
    paging: Paging,
    kind: Filter = None,
    status: Status | None = None,
    parent: Filter = None,
) -> Page[JobView]:
    """The jobs that were submitted or, with `parent`, the steps of one."""
    query = lookup.matching(JobRow, project, kind=kind).where(JobRow.parent_id == parent)
    if status:
        query = query.where(SHOWN_STATUS.in_([status]))
    with backend.database.read() as session:
        return paging.page(session, JobRow, query, partial(job_view, session))


@router.get("/{id}")
def get_job(id: str, backend: TheBackend, project: Project) -> JobView:
    with backend.database.read() as session:
        return job_view(session, lookup.find(session, JobRow, project, id))


@router.get("/{id}/events", response_class=EventSourceResponse)
async def follow_job(
    job: Annotated[JobView, Depends(get_job)], backend: TheBackend, project: Project
) -> AsyncIterator[JobView]:
    """The job as it is now and after each change, until it has finished."""
    yield job
    while job.status in UNFINISHED:
        await anyio.sleep(_EVENT_SECONDS)
        before, job = job, await run_in_threadpool(get_job, job.id, backend, project)
        if job != before:
            yield job


@router.post("/{id}/cancel")
def cancel_job(id: str, backend: TheBackend, project: Project) -> JobView:
    """Stop a job and its steps. One that has finished stays as it is."""
    jobs.cancel(backend, project, id)
    return get_job(id, backend, project)


@router.get("/{id}/files/{name}", response_class=FileResponse)
def download_file(id: str, name: str, backend: TheBackend, project: Project) -> FileResponse:
    with backend.database.read() as session:
        job = lookup.find(session, JobRow, project, id)
    files = (job.result or {}).get("files", [])
    if name not in files:
        raise NotFound(f"This job has no file {name!r}. It has: {', '.join(files) or 'none'}.")
    return FileResponse(backend.store.output(job) / name, filename=name)
