"""Pairs each target score of an experiment with the source score of the same training."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from l3.report.summary import Measured, Run
from l3.service.db.tables import DatasetRow, JobRow, MetricRow
from l3.service.jobs.specs import ExperimentSpec


def runs_of(
    session: Session, job: JobRow, spec: ExperimentSpec, datasets: Sequence[DatasetRow]
) -> list[Run]:
    query = select(MetricRow).join(JobRow).where(JobRow.parent_id == job.id)
    metrics = session.scalars(query.order_by(JobRow.id, MetricRow.id)).all()
    uses = Counter(row.name for row in datasets)
    names = {r.id: r.name if uses[r.name] == 1 else f"{r.name} ({r.id})" for r in datasets}
    runs = []
    for direction in spec.all_directions:
        # A source score names a target only where the method trained with it.
        own = [
            row
            for row in metrics
            if row.source_id == direction.source
            and row.target_id in (None, direction.target, direction.check)
        ]
        on_source = {(r.method, r.seed, r.name): _score(r) for r in own if r.domain == "source"}
        scored = [row for row in own if row.domain == "target"]
        on_target = {(row.method, row.seed, row.name) for row in scored}
        alone = [row for row in own if (row.method, row.seed, row.name) not in on_target]
        runs += [
            Run(
                names[direction.source],
                names[direction.target],
                row.method,
                _stage(row.condition or {}),
                row.name,
                on_source.get((row.method, row.seed, row.name)),
                _score(row) if row.domain == "target" else None,
                (row.condition or {}).get("noise", 0),
            )
            for row in scored + alone
        ]
    return runs


def _score(row: MetricRow) -> Measured | None:
    return None if row.value is None else Measured(row.value, row.interval_low, row.interval_high)


def _stage(condition: dict[str, Any]) -> str:
    return condition.get("stage") or condition.get("split", "final")
