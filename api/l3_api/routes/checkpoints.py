"""These routes upload, list and download checkpoints."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from l3.catalog import imported
from l3.client.views import CheckpointView, JobView, Page
from l3.service.db import lookup
from l3.service.db.tables import CheckpointRow
from l3.service.jobs import submission
from l3.service.jobs.specs import ImportSpec
from l3_api.dependencies import BackendDep, Filter, IdempotencyDep, Paging, Project
from l3_api.request_bodies import job_from_body
from l3_api.routes.jobs import get_job
from l3_api.schema import FILE_RESPONSE, RAW_BODY
from l3_api.serializers import checkpoint_view

router = APIRouter(prefix="/v1/checkpoints", tags=["checkpoints"])


@router.post("", status_code=202, openapi_extra=RAW_BODY)
async def upload_checkpoint(
    request: Request,
    idempotency: IdempotencyDep,
    arch: Annotated[
        Filter, Query(min_length=1, description="The architecture of a classifier's weights.")
    ] = None,
    classes: Annotated[
        list[str] | None, Query(description="The class names, in order. This needs `arch`.")
    ] = None,
    class_order: imported.ClassOrder | None = None,
    activation: imported.Activation | None = None,
    ema: bool | None = None,
) -> JobView:
    """Upload a checkpoint, and return the `import` job that checks it.

    The body is a safetensors file: an l3 checkpoint or, with `arch`, a classifier's weights. The
    checkpoint will have the job's id.
    """
    choices = imported.Choices(class_order=class_order, activation=activation, ema=ema)
    chosen = choices.model_dump(exclude_none=True)

    def add(upload: str, key_columns: Any) -> str:
        spec = ImportSpec(upload=upload, arch=arch, classes=classes or [], **chosen)
        return submission.submit(idempotency.backend, idempotency.project, spec, key_columns)

    parameters = ("checkpoint", arch, classes, *chosen.items())
    id = await job_from_body(request, idempotency, None, parameters, add)
    return await run_in_threadpool(get_job, id, idempotency.backend, idempotency.project)


@router.get("")
def list_checkpoints(
    backend: BackendDep,
    project: Project,
    paging: Paging,
    method: Filter = None,
    source: Filter = None,
    target: Filter = None,
    parent: Filter = None,
) -> Page[CheckpointView]:
    """List the project's checkpoints, oldest first."""
    query = lookup.matching(
        CheckpointRow, project, method=method, source_id=source, target_id=target, parent_id=parent
    )
    with backend.database.read() as session:
        return paging.page(session, CheckpointRow, query, partial(checkpoint_view, session))


@router.get("/{id}")
def get_checkpoint(id: str, backend: BackendDep, project: Project) -> CheckpointView:
    """Return a checkpoint. Here and in every other request, an alias may stand for its id."""
    with backend.database.read() as session:
        return checkpoint_view(session, lookup.checkpoint(session, project, id))


@router.get("/{id}/lineage")
def get_lineage(id: str, backend: BackendDep, project: Project) -> Page[CheckpointView]:
    """List the checkpoints that this one was adapted from, oldest first, and then this one."""
    with backend.database.read() as session:
        lineage = [lookup.checkpoint(session, project, id)]
        while lineage[-1].parent_id:
            lineage.append(lookup.checkpoint(session, project, lineage[-1].parent_id))
        return Page(items=[checkpoint_view(session, row) for row in lineage[::-1]], next=None)


@router.get("/{id}/download", response_class=FileResponse, responses=FILE_RESPONSE)
def download_checkpoint(id: str, backend: BackendDep, project: Project) -> FileResponse:
    """Download a checkpoint as a safetensors file."""
    with backend.database.read() as session:
        row = lookup.checkpoint(session, project, id)
    file, name = backend.store.checkpoint(row).fetch(), f"{row.id}.safetensors"
    return FileResponse(file, media_type="application/octet-stream", filename=name)
