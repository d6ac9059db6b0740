from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from l3 import catalog
from l3.manifest import read_manifest
from l3.service import checks, lookup
from l3.service.tables import CheckpointRow
from l3.service.views import CheckpointView, Page, Predictions
from l3_api.dependencies import Filter, Paging, Project, TheBackend
from l3_api.images import images_in
from l3_api.inference import Inference
from l3_api.presenting import checkpoint_view

router = APIRouter(prefix="/v1/checkpoints", tags=["checkpoints"])


def _file(id: str, backend: TheBackend, project: Project) -> Path:
    with backend.database.read() as session:
        return backend.store.checkpoint(lookup.find(session, CheckpointRow, project, id))


CheckpointFile = Annotated[Path, Depends(_file)]


@router.get("")
def list_checkpoints(
    backend: TheBackend,
    project: Project,
    paging: Paging,
    method: Filter = None,
    source: Filter = None,
    target: Filter = None,
) -> Page[CheckpointView]:
    query = lookup.matching(
        CheckpointRow, project, method=method, source_id=source, target_id=target
    )
    with backend.database.read() as session:
        return paging.page(session, CheckpointRow, query, checkpoint_view)


@router.get("/{id}")
def get_checkpoint(id: str, backend: TheBackend, project: Project) -> CheckpointView:
    with backend.database.read() as session:
        return checkpoint_view(lookup.find(session, CheckpointRow, project, id))


@router.get("/{id}/download", response_class=FileResponse)
def download_checkpoint(id: str, file: CheckpointFile) -> FileResponse:
    return FileResponse(file, media_type="application/octet-stream", filename=f"{id}.safetensors")


def _options(
    file: CheckpointFile,
    do: Annotated[list[str] | None, Query(description="FACTOR=VALUE, for `causal`.")] = None,
    question: Annotated[str | None, Query(description="For `vqa`.")] = None,
    explain: Annotated[bool, Query(description="Add Grad-CAM, for `classify`.")] = False,
    label: Annotated[str | None, Query(description="Explain this class.")] = None,
) -> dict[str, Any]:
    manifest = read_manifest(file)
    catalog.check_asked(manifest, question)
    interventions = checks.read_interventions(manifest, do or [])
    if explain or label is not None:
        catalog.check_explained(manifest, label)
        return {"label": label}
    return {"do": interventions, "question": question}


@router.post("/{id}/predict")
async def predict(
    file: CheckpointFile,
    options: Annotated[dict[str, Any], Depends(_options)],
    request: Request,
    file_name: str = "image",
) -> Predictions:
    """The body is one image, a multipart form of images, or JSON with images in base64."""
    inference: Inference = request.app.state.inference
    with inference.place():
        images = await images_in(request, file_name)
        answer = await run_in_threadpool(inference.predict, file, images, options)
        return Predictions(predictions=answer)
