"""From rows to what callers see."""

from collections.abc import Sequence
from itertools import chain

from sqlalchemy import ColumnElement, case, or_, select
from sqlalchemy.orm import Session

from l3.service import lookup
from l3.service.supervisor import cause_from
from l3.service.tables import CheckpointRow, DatasetRow, JobRow, MetricRow
from l3.service.views import (
    UNFINISHED,
    CheckpointView,
    DatasetView,
    JobView,
    MetricView,
    ProgressView,
)

SHOWN_STATUS: ColumnElement[str] = case(
    (
        (JobRow.status == "queued") & (JobRow.attempt == 0) & JobRow.started_at.is_not(None),
        "running",
    ),
    else_=JobRow.status,
)
"""A job that waits for its own steps is running, as far as its caller is concerned."""


def family(job: str) -> ColumnElement[bool]:
    return or_(JobRow.id == job, JobRow.parent_id == job)


def dataset_view(row: DatasetRow) -> DatasetView:
    return DatasetView(
        id=row.id,
        name=row.name,
        status=row.status,
        error=row.job.error,
        progress=_own_progress(row.job),
        created_at=row.created_at,
        **(row.job.result or {}),
    )


def checkpoint_view(row: CheckpointRow) -> CheckpointView:
    return CheckpointView(
        id=row.id,
        method=row.method,
        parent=row.parent_id,
        source=row.source_id,
        target=row.target_id,
        size=row.size,
        manifest=row.manifest,
        created_at=row.created_at,
    )


def metric_view(row: MetricRow) -> MetricView:
    return MetricView(
        id=row.id,
        task=row.task,
        method=row.method,
        domain=row.domain,
        name=row.name,
        value=row.value,
        seed=row.seed,
        samples=row.samples,
        condition=row.condition,
        checkpoint=row.checkpoint_id,
        source=row.source_id,
        target=row.target_id,
        job=row.job_id,
    )


def job_view(session: Session, job: JobRow) -> JobView:
    steps = lookup.steps_of(session, job)
    made = [
        row.id
        for row in (job, *steps)
        if row.kind in ("train", "adapt") and row.status == "succeeded"
    ]
    metrics = select(MetricRow).join(JobRow).where(family(job.id)).order_by(MetricRow.id)
    result = job.result or {}
    if report := result.get("report"):
        computed = sum(row.result["report"]["computed"] for row in (job, *steps) if row.result)
        report = {**report, "computed": computed}
    said = (row.result.get("warnings", []) for row in (*steps, job) if row.result)
    warnings = list(dict.fromkeys(chain.from_iterable(said)))
    if job.status in UNFINISHED:
        # The other steps go on, perhaps for hours: the caller may prefer to cancel.
        warnings += [cause_from(step) for step in steps if step.status == "failed"][:1]
    waits_for_steps = job.status == "queued" and job.attempt == 0 and job.started_at is not None
    return JobView(
        id=job.id,
        kind=job.kind,
        status="running" if waits_for_steps else job.status,
        spec=job.spec,
        parent=job.parent_id,
        attempt=job.attempt,
        progress=_overall_progress(job, steps) if steps else _own_progress(job),
        error=job.error,
        checkpoint=job.id if job.id in made else None,
        checkpoints=made,
        metrics=[metric_view(row) for row in session.scalars(metrics)],
        report=report,
        verdict=result.get("verdict"),
        files=result.get("files", []),
        warnings=warnings,
        created_at=job.created_at,
        started_at=job.started_at,
        finished_at=job.finished_at,
    )


def _own_progress(job: JobRow) -> ProgressView | None:
    return ProgressView.model_validate(job.progress) if job.progress else None


def _overall_progress(job: JobRow, steps: Sequence[JobRow]) -> ProgressView:
    rows = [*steps, job]
    running = next((row for row in rows if row.status == "running"), job)
    return ProgressView(
        stage=running.role["title"],
        done=sum(row.status in ("succeeded", "failed") for row in rows),
        total=len(rows),
        step=_own_progress(running),
    )
