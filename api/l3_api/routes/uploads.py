"""These routes receive a large file in parts, so that a broken upload can be resumed."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from l3.client.views import UploadView
from l3.service.db.tables import UploadRow
from l3.service.errors import Conflict
from l3.service.jobs.specs import Spec
from l3.service.storage import uploads
from l3_api.dependencies import BackendDep, Project
from l3_api.request_bodies import find_upload, receive_part
from l3_api.schema import RAW_BODY

router = APIRouter(prefix="/v1/uploads", tags=["uploads"])


class NewUpload(Spec):
    size: int = Field(ge=1, description="The size of the whole file, in bytes.")


@router.post("", status_code=201)
def begin_upload(new: NewUpload, backend: BackendDep, project: Project) -> UploadView:
    """Start a resumable upload of a file whose size is known."""
    return _view(uploads.begin(backend, project, new.size))


@router.patch("/{id}", openapi_extra=RAW_BODY)
async def send_part(
    id: str,
    offset: Annotated[int, Query(ge=0)],
    request: Request,
    backend: BackendDep,
    project: Project,
) -> UploadView:
    """Append the body to an upload. `offset` must equal the upload's `received`."""
    row = await run_in_threadpool(find_upload, backend, project, id)
    return _view(await receive_part(request, backend, row, offset))


@router.get("/{id}")
def get_upload(id: str, backend: BackendDep, project: Project) -> UploadView:
    """Return an upload. Its `received` is the offset from which to continue."""
    return _view(find_upload(backend, project, id))


@router.delete("/{id}", status_code=204)
def delete_upload(id: str, backend: BackendDep, project: Project) -> None:
    """Delete an upload, unless an unfinished job needs it."""
    if not uploads.discard(backend, project, find_upload(backend, project, id).id):
        raise Conflict("An unfinished job needs this upload. Wait for it, or cancel it.")


def _view(row: UploadRow) -> UploadView:
    return UploadView(id=row.id, size=row.size, received=row.received)
