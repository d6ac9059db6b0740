"""These routes run a checkpoint at once, without a job."""

from pathlib import Path
from typing import Annotated, Any

import httpx
from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field

from l3.client.views import Decoded, Predictions
from l3.core.jsontext import to_json
from l3.core.manifest import Manifest
from l3.engine.validate.requests import PredictRequest, check_explains, read_interventions
from l3.service.backend import Backend
from l3.service.db import lookup
from l3.service.db.tables import CheckpointRow
from l3.service.errors import Unavailable
from l3.service.jobs.specs import Spec
from l3_api.dependencies import BackendDep, Project
from l3_api.images import images_in
from l3_api.inference import Inference
from l3_api.schema import RAW_BODY

router = APIRouter(prefix="/v1/checkpoints", tags=["predictions"])

_FORWARDED_HEADERS = ("authorization", "content-type", "content-length")


def _predict_options(
    id: str,
    backend: BackendDep,
    project: Project,
    do: Annotated[list[str] | None, Query(description="FACTOR=VALUE, to set a factor.")] = None,
    question: Annotated[str | None, Query(description="A question to ask of every image.")] = None,
    top: Annotated[int | None, Query(description="Keep only the likeliest outcomes.")] = None,
    explain: Annotated[bool, Query(description="Add a Grad-CAM heat map.")] = False,
    label: Annotated[str | None, Query(description="Explain this class.")] = None,
) -> tuple[Path | None, dict[str, Any]]:
    """Validate the query, and return the checkpoint's local file and the prediction options."""
    with backend.database.read() as session:
        row = lookup.checkpoint(session, project, id)
    manifest = Manifest.model_validate(row.manifest)
    PredictRequest(manifest, interventions := read_interventions(do or []), question, top)
    options = {"explain": False, "do": interventions, "question": question}
    if explain or label is not None:
        check_explains(manifest, label)
        options = {"explain": True, "label": label}
    return _local_file(backend, row), options | {"top": top}


@router.post("/{id}/predict", response_model=Predictions, openapi_extra=RAW_BODY)
async def predict(
    prepared: Annotated[tuple[Path | None, dict[str, Any]], Depends(_predict_options)],
    request: Request,
    file_name: str = "image",
) -> Response:
    """Run a checkpoint on images, and return a prediction for each.

    The body is one image, a multipart form of images, or JSON with images in base64.
    """
    (file, options), inference = prepared, request.app.state.inference
    assert isinstance(inference, Inference)
    with inference.slot():
        if file is None:
            return await _forward(request)
        rows = await inference.predict(file, await images_in(request, file_name), options)
    return Response(to_json({"predictions": rows}), media_type="application/json")


class Latents(Spec):
    latents: list[Annotated[float, Field(ge=-1000, le=1000)]] = Field(max_length=4096)


def _file(id: str, backend: BackendDep, project: Project) -> Path | None:
    with backend.database.read() as session:
        return _local_file(backend, lookup.checkpoint(session, project, id))


@router.post("/{id}/decode", response_model=Decoded)
async def decode(
    file: Annotated[Path | None, Depends(_file)], given: Latents, request: Request
) -> Response:
    """Decode latent values into an image, if the checkpoint's task has latents."""
    inference: Inference = request.app.state.inference
    with inference.slot():
        if file is None:
            return await _forward(request)
        (row,) = await inference.predict(file, [], {"latents": given.latents})
    return Response(to_json(row), media_type="application/json")


def _local_file(backend: Backend, row: CheckpointRow) -> Path | None:
    """Return the checkpoint's file, or None if a separate inference server will read it."""
    return None if backend.settings.inference_url else backend.store.checkpoint(row).fetch()


async def _forward(request: Request) -> Response:
    """Forward the request to the `l3 inference` server, which checks the caller's key itself."""
    state = request.app.state
    if not hasattr(state, "inference_client"):
        settings = state.backend.settings
        state.inference_client = httpx.AsyncClient(
            base_url=settings.inference_url,
            timeout=httpx.Timeout(settings.inference_seconds + 10, connect=5),
            transport=httpx.AsyncHTTPTransport(limits=httpx.Limits(keepalive_expiry=2)),
        )
    try:
        answer = await state.inference_client.post(
            request.url.path,
            params=request.query_params.multi_items(),
            headers={
                name: request.headers[name]
                for name in _FORWARDED_HEADERS
                if name in request.headers
            },
            content=request.stream(),
        )
    except httpx.TransportError:
        raise Unavailable("The inference server cannot be reached.") from None
    kept = {k: answer.headers[k] for k in ("content-type", "retry-after") if k in answer.headers}
    return Response(answer.content, answer.status_code, kept)
