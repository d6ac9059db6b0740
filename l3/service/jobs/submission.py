"""Submits, cancels and retries jobs."""

from collections.abc import Iterable

from sqlalchemy import func, insert, select, update
from sqlalchemy.orm import Session

from l3.client.views import UNFINISHED, UNSUCCESSFUL
from l3.service.access.idempotency import IdempotencyColumns
from l3.service.backend import Backend
from l3.service.db import lookup
from l3.service.db.tables import JobRow, LogRow, job_datasets, job_needs, utc_now
from l3.service.errors import Conflict, TooMany
from l3.service.jobs.plan import Step
from l3.service.jobs.planning import plan_job
from l3.service.jobs.specs import ImportSpec, JobSpec
from l3.service.storage import uploads


def submit(backend: Backend, project: str, spec: JobSpec, key_columns: IdempotencyColumns) -> str:
    """Queue a job with all its steps and return its id, or refuse it and store nothing."""
    plan = plan_job(backend, project, spec)
    upload = spec.upload if isinstance(spec, ImportSpec) else None

    def row(step: Step, **columns: str | None) -> JobRow:
        return JobRow(
            id=step.id,
            project_id=project,
            kind=step.spec.kind,
            spec=step.spec.model_dump(mode="json"),
            role=step.info.model_dump(mode="json"),
            **columns,
        )

    with backend.database.write() as session:
        check_queue_limit(backend, session, project, 1 + len(plan.steps))
        _lock_inputs(session, project, plan.datasets, upload)  # Planning held no lock.
        session.add(row(plan.job, upload_id=upload, **key_columns))
        session.flush()
        session.add_all(row(step, parent_id=plan.job.id) for step in plan.steps)
        session.flush()
        if reads := [{"job_id": plan.job.id, "dataset_id": id} for id in plan.datasets]:
            session.execute(insert(job_datasets), reads)
        if plan.steps:
            needs = [(step.id, need) for step in [plan.job, *plan.steps] for need in step.needs]
            session.execute(insert(job_needs), [{"job_id": a, "needs_id": b} for a, b in needs])
    backend.broker.wake()
    return plan.job.id


def check_queue_limit(backend: Backend, session: Session, project: str, more: int) -> None:
    """Raise `TooMany` if `more` jobs would take the project over `L3_MAX_QUEUED_JOBS`."""
    # Filtering by status alone uses the status index, in which few jobs are unfinished.
    counts = select(JobRow.project_id, func.count()).where(JobRow.status.in_(UNFINISHED))
    waiting = dict(session.execute(counts.group_by(JobRow.project_id)).all()).get(project, 0)
    if waiting + more > (limit := backend.settings.max_queued_jobs):
        raise TooMany(
            f"The project has {waiting:,} unfinished jobs and steps, and {more:,} more would "
            f"exceed L3_MAX_QUEUED_JOBS, {limit:,}. Wait for some, or cancel them."
        )


def cancel(backend: Backend, project: str, id: str) -> None:
    """Stop a job and its steps. Their workers find out when they next renew their lease."""
    with backend.database.write() as session:
        job = lookup.find(session, JobRow, project, id)
        if job.status in UNFINISHED:
            session.add(LogRow(job_id=id, attempt=job.attempt, message="Cancelled."))
        session.execute(
            update(JobRow)
            .where(lookup.job_and_steps(id), JobRow.status.in_(UNFINISHED))
            .values(status="cancelled", finished_at=utc_now(), lease_until=None, error=None)
        )
    backend.broker.wake()


def retry(backend: Backend, project: str, id: str) -> None:
    """Queue a failed or cancelled job again. Finished steps are kept, and training resumes."""
    with backend.database.write() as session:
        job = lookup.find(session, JobRow, project, id, lock=True)
        if job.parent_id is not None:
            raise Conflict(f"This is a step of job {job.parent_id}. Retry that one.")
        if job.status not in UNSUCCESSFUL:
            raise Conflict(f"Only a failed or cancelled job is retried, and this is {job.status}.")
        reads = select(job_datasets.c.dataset_id).where(job_datasets.c.job_id == id)
        _lock_inputs(session, project, session.scalars(reads), job.upload_id)
        session.add(LogRow(job_id=id, attempt=job.attempt, message="Queued again on request."))
        session.execute(
            update(JobRow)
            .where(lookup.job_and_steps(id), JobRow.status.in_(UNSUCCESSFUL))
            .values(status="queued", crashes=0, deferrals=0, progress=None)
            .values(error=None, not_before=None, started_at=None, finished_at=None)
        )
    backend.broker.wake()


def _lock_inputs(
    session: Session, project: str, datasets: Iterable[str], upload: str | None
) -> None:
    """Lock what a job reads, so that a deletion either has happened already or sees the job."""
    for dataset in sorted(datasets):
        lookup.ready_dataset(session, project, dataset, lock=True)
    if upload is not None:
        uploads.find_complete(session, project, upload, lock=True)
