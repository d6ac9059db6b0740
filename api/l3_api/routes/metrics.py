"""This route lists the scores that evaluation jobs have recorded."""

from typing import Annotated

from fastapi import APIRouter, Query

from l3.client.views import MetricView, Page
from l3.service.db import lookup
from l3.service.db.tables import JobRow, MetricRow
from l3.service.jobs.specs import MAX_SEED, Domain
from l3_api.dependencies import BackendDep, Filter, Paging, Project
from l3_api.serializers import metric_view

router = APIRouter(prefix="/v1/metrics", tags=["metrics"])


@router.get("")
def list_metrics(
    backend: BackendDep,
    project: Project,
    paging: Paging,
    job: Filter = None,
    checkpoint: Filter = None,
    task: Filter = None,
    method: Filter = None,
    name: Filter = None,
    source: Filter = None,
    target: Filter = None,
    domain: Domain | None = None,
    seed: Annotated[int | None, Query(ge=0, le=MAX_SEED)] = None,
    headline: bool | None = None,
) -> Page[MetricView]:
    """List the project's scores, oldest first.

    The filter `job` includes an experiment's steps. Headline scores are those with no `condition`.
    """
    query = lookup.matching(
        MetricRow,
        project,
        checkpoint_id=checkpoint,
        task=task,
        method=method,
        name=name,
        source_id=source,
        target_id=target,
        domain=domain,
        seed=seed,
    )
    if job is not None:
        query = query.join(JobRow).where(lookup.job_and_steps(job))
    if headline is not None:
        plain = MetricRow.condition.is_(None)
        query = query.where(plain if headline else ~plain)
    with backend.database.read() as session:
        return paging.page(session, MetricRow, query, metric_view)
