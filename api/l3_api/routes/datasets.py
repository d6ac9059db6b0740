from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from pydantic import Field

from l3.client.views import DatasetView, Page
from l3.core.outcomes import Overlap
from l3.data.options import ReadOptions
from l3.data.report import overlap
from l3.service.access.allowlist import Allowlist
from l3.service.access.idempotency import Mark, Once
from l3.service.datasets import records as datasets
from l3.service.db import lookup
from l3.service.db.tables import DatasetRow
from l3.service.errors import NotFound
from l3.service.jobs.specs import Spec
from l3_api.dependencies import PRINTABLE, Filter, OnlyOnce, Paging, Project, TheBackend
from l3_api.presenting import dataset_view
from l3_api.receiving import job_from_body
from l3_api.schema import A_FILE, RAW_BODY

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

_NAME = Field(min_length=1, max_length=200, pattern=PRINTABLE)
_Repeated = Annotated[list[str] | None, Query()]


class Folder(Spec, ReadOptions):
    path: str = Field(description="A path on the server, or s3://BUCKET/PREFIX.")
    name: Annotated[str, _NAME] = "dataset"


def _read_options(
    labels: _Repeated = None,
    label_column: _Repeated = None,
    image_column: str | None = None,
    header: _Repeated = None,
    class_level: int | None = None,
    skip_bad: bool = False,
    pixel_range: _Repeated = None,
    pages: _Repeated = None,
) -> ReadOptions:
    """The last three lists may also be written with commas, as on the command line."""
    lists = {"header": header, "pixel_range": pixel_range, "pages": pages}
    return ReadOptions.parse(
        labels=labels,
        label_column=label_column,
        image_column=image_column,
        class_level=class_level,
        skip_bad=skip_bad,
        **{name: ",".join(values) for name, values in lists.items() if values},
    )


@router.post("", status_code=202, openapi_extra=RAW_BODY)
async def upload_dataset(
    request: Request,
    once: OnlyOnce,
    options: Annotated[ReadOptions, Depends(_read_options)],
    name: Annotated[str, Query(min_length=1, max_length=200, pattern=PRINTABLE)] = "dataset",
    upload: Annotated[Filter, Query(description="A complete upload, in place of a body.")] = None,
) -> DatasetView:
    """The body is a zip, tar, Parquet or NumPy file. It is checked in the background."""
    options = Allowlist.of(once.backend.settings, once.project).tables(options)

    def add(upload: str, mark: Mark) -> str:
        return datasets.add(once.backend, once.project, name, mark, options, upload=upload)

    id = await job_from_body(request, once, upload, ("dataset", name, *options.given.items()), add)
    return await run_in_threadpool(_added, request, once, id)


@router.post("/folders", status_code=202)
def add_folder(folder: Folder, request: Request, once: OnlyOnce) -> DatasetView:
    """A folder under `L3_ALLOWED_FOLDER` is read in place, and never changed or deleted. A prefix
    or an archive under `L3_ALLOWED_BUCKETS` is copied."""
    reach = Allowlist.of(once.backend.settings, once.project)
    options = reach.tables(folder)
    if folder.path.startswith("s3://"):
        place = {"url": reach.bucket(folder.path)}
    else:
        place = {"folder": str(reach.path("The folder", folder.path))}

    def add(mark: Mark) -> str:
        return datasets.add(once.backend, once.project, folder.name, mark, options, **place)

    return _added(request, once, once.run(folder, add))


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


@router.get("/{id}/thumbnails/{number}", response_class=FileResponse, responses=A_FILE)
def get_thumbnail(id: str, number: int, backend: TheBackend, project: Project) -> FileResponse:
    """One of its report's `examples`, counted from 0."""
    with backend.database.read() as session:
        row = lookup.ready_dataset(session, project, id)
    report = dataset_view(row).report
    if not 0 <= number < len(report.examples if report else ()):
        raise NotFound(f"The dataset's report has no example {number}.")
    return FileResponse(backend.store.fetch(backend.store.dataset(row).thumbnail(number)))


@router.get("/{id}/overlap/{target}")
def get_overlap(id: str, target: str, backend: TheBackend, project: Project) -> Overlap:
    """The images that a source shares with a target, and the classes that only one has."""
    with backend.database.read() as session:
        rows = [lookup.ready_dataset(session, project, own) for own in (id, target)]
    return overlap(*(backend.store.dataset(row).without_images() for row in rows))


@router.delete("/{id}", status_code=204)
def delete_dataset(
    id: str,
    backend: TheBackend,
    project: Project,
    keep_derived: Annotated[
        bool, Query(description="Keep its cached masks and features for a while.")
    ] = False,
) -> None:
    """Refused while an unfinished job needs it. Checkpoints and metrics stay."""
    datasets.delete(backend, project, id, keep_derived)


def _added(request: Request, once: Once, id: str) -> DatasetView:
    view = get_dataset(id, once.backend, once.project)
    for importer in request.app.state.importers:
        importer.tick_now()
    return view
