"""These routes submit, follow, cancel and retry jobs."""

import re
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, Any

import anyio
from fastapi import APIRouter, Body, Depends
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from fastapi.sse import EventSourceResponse
from pydantic import Field
from sqlalchemy import select

from l3.client.views import UNFINISHED, EstimateView, JobView, LogView, Page, Status
from l3.core.outcomes import ScoreTable
from l3.core.settings import parse_pairs
from l3.service.db import lookup
from l3.service.db.tables import JobRow, LogRow
from l3.service.errors import NotFound
from l3.service.jobs import submission
from l3.service.jobs.estimates import estimate
from l3.service.jobs.planning import plan_job
from l3.service.jobs.specs import JobSpec, Spec
from l3_api.dependencies import BackendDep, Filter, IdempotencyDep, Paging, Project
from l3_api.schema import FILE_RESPONSE
from l3_api.serializers import has_status, job_view, scores_view

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

_EVENT_SECONDS = 0.25

JobBody = Annotated[JobSpec, Body(discriminator="kind")]


@router.post("", status_code=202)
def submit_job(spec: JobBody, idempotency: IdempotencyDep) -> JobView:
    """Check a job, and queue it."""
    id = idempotency.run(
        spec, partial(submission.submit, idempotency.backend, idempotency.project, spec)
    )
    return get_job(id, idempotency.backend, idempotency.project)


@router.post("/validate")
def validate_job(spec: JobBody, backend: BackendDep, project: Project) -> EstimateView:
    """Check a job as submitting it would, and say how long it may take. Nothing is stored."""
    plan = plan_job(backend, project, spec)
    with backend.database.read() as session:
        return estimate(session, project, [step.info for step in (*plan.steps, plan.job)])


class SettingsText(Spec):
    text: str = Field(max_length=10_000, description="Such as `steps=500 angles=yaw,pitch`.")


@router.post("/settings")
def parse_settings(given: SettingsText) -> dict[str, Any]:
    """Turn settings that are written as for `--set` into the `settings` of a job."""
    pairs = re.split(r" (?=[\w.-]+=)", given.text)
    return parse_pairs(pair for pair in pairs if pair.strip())


@router.get("")
def list_jobs(
    backend: BackendDep,
    project: Project,
    paging: Paging,
    kind: Filter = None,
    status: Status | None = None,
    parent: Filter = None,
) -> Page[JobView]:
    """List the submitted jobs or, with `parent`, the steps of one job."""
    query = lookup.matching(JobRow, project, kind=kind).where(JobRow.parent_id == parent)
    if status:
        query = query.where(has_status(status))
    with backend.database.read() as session:
        return paging.page(session, JobRow, query, partial(job_view, session))


@router.get("/{id}")
def get_job(id: str, backend: BackendDep, project: Project) -> JobView:
    """Return a job with its status, progress and results."""
    with backend.database.read() as session:
        return job_view(session, lookup.find(session, JobRow, project, id))


@router.get("/{id}/scores")
def get_scores(job: Annotated[JobView, Depends(get_job)]) -> ScoreTable:
    """Return the job's headline scores so far, averaged over seeds."""
    return scores_view(job)


@router.get("/{id}/events", response_class=EventSourceResponse)
async def follow_job(
    job: Annotated[JobView, Depends(get_job)], backend: BackendDep, project: Project
) -> AsyncIterator[JobView]:
    """Stream the job as server-sent events: now, and after each change until it has finished."""
    yield job
    while job.status in UNFINISHED:
        await anyio.sleep(_EVENT_SECONDS)
        before, job = job, await run_in_threadpool(get_job, job.id, backend, project)
        if job != before:
            yield job


@router.post("/{id}/cancel")
def cancel_job(id: str, backend: BackendDep, project: Project) -> JobView:
    """Cancel a job and its steps. A job that has already finished stays as it is."""
    submission.cancel(backend, project, id)
    return get_job(id, backend, project)


@router.post("/{id}/retry", status_code=202)
def retry_job(id: str, backend: BackendDep, project: Project) -> JobView:
    """Queue a failed or cancelled job again. Finished steps are kept, and training resumes."""
    submission.retry(backend, project, id)
    return get_job(id, backend, project)


@router.get("/{id}/logs")
def get_log(id: str, backend: BackendDep, project: Project, paging: Paging) -> Page[LogView]:
    """List the log lines of a job and its steps, oldest first."""

    def view(row: LogRow) -> LogView:
        fields = {"attempt": row.attempt, "message": row.message, "created_at": row.created_at}
        return LogView.model_validate({"id": row.id, "job": row.job_id, **fields})

    with backend.database.read() as session:
        family = select(JobRow.id).where(
            lookup.job_and_steps(lookup.find(session, JobRow, project, id).id)
        )
        lines = select(LogRow).where(LogRow.job_id.in_(family))
        return paging.page_by(session, LogRow.id, lines, view)


@router.get("/{id}/files/{name}", response_class=FileResponse, responses=FILE_RESPONSE)
def download_file(id: str, name: str, backend: BackendDep, project: Project) -> FileResponse:
    """Download one of the output files that a job lists in `files`."""
    with backend.database.read() as session:
        job = lookup.find(session, JobRow, project, id)
    files = (job.result or {}).get("files", [])
    if name not in files:
        raise NotFound(f"This job has no file {name!r}. It has: {', '.join(files) or 'none'}.")
    return FileResponse(backend.store.fetch(backend.store.output(job) / name), filename=name)
