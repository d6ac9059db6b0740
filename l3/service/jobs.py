"""Submitting and cancelling jobs."""

from sqlalchemy import insert, or_, select, update

from l3.service import lookup
from l3.service.backend import Backend
from l3.service.planning import Plan, Step
from l3.service.specs import JobSpec
from l3.service.tables import JobRow, job_datasets, job_needs, utc_now
from l3.service.views import UNFINISHED


def submit(backend: Backend, project: str, spec: JobSpec) -> str:
    """Queue a job with all its steps, or refuse it and store nothing."""
    plan = Plan(backend, project, spec)

    def row(step: Step, parent: str | None) -> JobRow:
        return JobRow(
            id=step.id,
            project_id=project,
            parent_id=parent,
            kind=step.spec.kind,
            spec=step.spec.model_dump(mode="json"),
            role=step.role.model_dump(mode="json"),
        )

    with backend.database.write() as session:
        # Planning held no lock. With these, a dataset is either gone already or seen to be in use.
        for dataset in sorted(plan.datasets):
            lookup.ready_dataset(session, project, dataset, lock=True)
        session.add(row(plan.job, None))
        session.flush()
        session.add_all(row(step, plan.job.id) for step in plan.steps)
        session.flush()
        session.execute(
            insert(job_datasets), [{"job_id": plan.job.id, "dataset_id": d} for d in plan.datasets]
        )
        if plan.steps:
            needs = [(step.id, need) for step in [plan.job, *plan.steps] for need in step.needs]
            session.execute(insert(job_needs), [{"job_id": a, "needs_id": b} for a, b in needs])
    backend.broker.wake()
    return plan.job.id


def cancel(backend: Backend, project: str, id: str) -> None:
    """Stop a job and its steps. Their workers find out when they next renew their lease."""
    with backend.database.write() as session:
        lookup.find(session, JobRow, project, id)
        family = select(JobRow.id).where(or_(JobRow.id == id, JobRow.parent_id == id))
        session.execute(
            update(JobRow)
            .where(JobRow.id.in_(family), JobRow.status.in_(UNFINISHED))
            .values(status="cancelled", finished_at=utc_now(), lease_until=None)
        )
    backend.broker.wake()
