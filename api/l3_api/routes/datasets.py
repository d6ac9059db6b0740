from typing import Annotated

import anyio
from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from l3.errors import InvalidDataset
from l3.service import checks, datasets, lookup
from l3.service.specs import Spec
from l3.service.tables import DatasetRow
from l3.service.views import DatasetView, Page
from l3_api.dependencies import PRINTABLE, Filter, Paging, Project, TheBackend
from l3_api.presenting import dataset_view

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

_NAME = Field(min_length=1, max_length=200, pattern=PRINTABLE)


class Folder(Spec):
    path: str
    name: Annotated[str, _NAME] = "dataset"


@router.post("", status_code=202)
async def upload(
    request: Request,
    backend: TheBackend,
    project: Project,
    name: Annotated[str, Query(min_length=1, max_length=200, pattern=PRINTABLE)] = "dataset",
) -> DatasetView:
    """The body is a zip or tar. It is unpacked and checked in the background."""
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise InvalidDataset(
            "Send the archive itself as the body, not a form: `curl --data-binary @FILE`."
        )
    row = datasets.draft(project, name)
    path = backend.store.upload(row.job)
    try:
        path.parent.mkdir(parents=True)
        async with await anyio.open_file(path, "wb") as file:
            async for chunk in request.stream():
                await file.write(chunk)
        if path.stat().st_size == 0:
            raise InvalidDataset("The body is empty. Send a zip or tar of images.")
        await run_in_threadpool(datasets.add, backend, row)
    except BaseException:
        backend.store.discard(row.job)
        raise
    request.app.state.importer.tick_now()
    return dataset_view(row)


@router.post("/folders", status_code=202)
def read_in_place(
    folder: Folder, request: Request, backend: TheBackend, project: Project
) -> DatasetView:
    """Use a folder on the server, under `L3_ALLOWED_FOLDER`. It is never changed or deleted."""
    path = checks.allowed_path("The folder", folder.path, backend.settings.allowed_folder)
    row = datasets.draft(project, folder.name, path)
    datasets.add(backend, row)
    request.app.state.importer.tick_now()
    return dataset_view(row)


@router.get("")
def list_datasets(
    backend: TheBackend, project: Project, paging: Paging, name: Filter = None
) -> Page[DatasetView]:
    query = lookup.matching(DatasetRow, project, name=name)
    with backend.database.read() as session:
        return paging.page(session, DatasetRow, query, dataset_view)


@router.get("/{id}")
def get_dataset(id: str, backend: TheBackend, project: Project) -> DatasetView:
    with backend.database.read() as session:
        return dataset_view(lookup.find(session, DatasetRow, project, id))


@router.delete("/{id}", status_code=204)
def delete_dataset(id: str, backend: TheBackend, project: Project) -> None:
    """Refused while an unfinished job needs it. Checkpoints and metrics stay."""
    datasets.delete(backend, project, id)
