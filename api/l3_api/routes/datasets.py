"""These routes add, inspect and delete datasets."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from pydantic import Field

from l3.client.views import DatasetView, OverlapView, Page, UploadPlan
from l3.data.formats.files import is_skipped
from l3.data.formats.packed import packed_stem
from l3.data.options import ReadOptions
from l3.data.report import overlap
from l3.report.descriptions import overlap_lines
from l3.service.access.allowlist import Allowlist
from l3.service.access.idempotency import Idempotency, IdempotencyColumns
from l3.service.datasets import records
from l3.service.db import lookup
from l3.service.db.tables import DatasetRow
from l3.service.errors import NotFound
from l3.service.jobs.specs import Spec
from l3_api.dependencies import PRINTABLE, BackendDep, Filter, IdempotencyDep, Paging, Project
from l3_api.request_bodies import job_from_body
from l3_api.schema import FILE_RESPONSE, RAW_BODY
from l3_api.serializers import dataset_view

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
    """Collect the query's options. `header`, `pixel_range` and `pages` may also use commas."""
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
    idempotency: IdempotencyDep,
    options: Annotated[ReadOptions, Depends(_read_options)],
    name: Annotated[str, Query(min_length=1, max_length=200, pattern=PRINTABLE)] = "dataset",
    upload: Annotated[
        Filter, Query(description="The id of a complete upload, in place of a body.")
    ] = None,
) -> DatasetView:
    """Add a dataset from a zip, tar, Parquet or NumPy file, which is checked in the background.

    Send the file as the body, or name a complete `upload`.
    """
    options = Allowlist.of(idempotency.backend.settings, idempotency.project).read_options(options)

    def add(upload: str, key_columns: IdempotencyColumns) -> str:
        return records.add(
            idempotency.backend, idempotency.project, name, key_columns, options, upload=upload
        )

    id = await job_from_body(
        request, idempotency, upload, ("dataset", name, *options.given.items()), add
    )
    return await run_in_threadpool(_added, request, idempotency, id)


@router.post("/folders", status_code=202)
def add_folder(folder: Folder, request: Request, idempotency: IdempotencyDep) -> DatasetView:
    """Add a dataset from a folder on the server, or from a bucket.

    A folder under `L3_ALLOWED_FOLDER` is read in place, and is never changed or deleted. A prefix
    or an archive under `L3_ALLOWED_BUCKETS` is copied.
    """
    allowlist = Allowlist.of(idempotency.backend.settings, idempotency.project)
    options = allowlist.read_options(folder)
    if folder.path.startswith("s3://"):
        origin = {"url": allowlist.bucket(folder.path)}
    else:
        origin = {"folder": str(allowlist.path("The folder", folder.path))}

    def add(key_columns: IdempotencyColumns) -> str:
        return records.add(
            idempotency.backend, idempotency.project, folder.name, key_columns, options, **origin
        )

    return _added(request, idempotency, idempotency.run(folder, add))


class Paths(Spec):
    paths: list[str] = Field(min_length=1, description="Relative paths, with `/` between parts.")


@router.post("/plan")
def plan_upload(given: Paths) -> UploadPlan:
    """Say how to send the files at these paths as one dataset. Nothing is read or stored."""
    top, slash, _ = given.paths[0].partition("/")
    stem = packed_stem(top) if len(given.paths) == 1 and not slash else None
    return UploadPlan(
        name=(top if slash else stem or "")[:200] or "dataset",
        pack=stem is None,
        skipped=list(filter(is_skipped, given.paths)),
    )


@router.get("")
def list_datasets(
    backend: BackendDep, project: Project, paging: Paging, name: Filter = None
) -> Page[DatasetView]:
    """List the project's datasets, oldest first."""
    query = lookup.matching(DatasetRow, project, name=name)
    with backend.database.read() as session:
        return paging.page(session, DatasetRow, query, dataset_view)


@router.get("/{id}")
def get_dataset(id: str, backend: BackendDep, project: Project) -> DatasetView:
    """Return a dataset, with the status of its import and, once it is ready, its report."""
    with backend.database.read() as session:
        return dataset_view(lookup.find(session, DatasetRow, project, id))


@router.get("/{id}/thumbnails/{number}", response_class=FileResponse, responses=FILE_RESPONSE)
def get_thumbnail(id: str, number: int, backend: BackendDep, project: Project) -> FileResponse:
    """Return the thumbnail of one of the `examples` in a dataset's report, counted from 0."""
    with backend.database.read() as session:
        row = lookup.ready_dataset(session, project, id)
    report = dataset_view(row).report
    if not 0 <= number < len(report.examples if report else ()):
        raise NotFound(f"The dataset's report has no example {number}.")
    return FileResponse(backend.store.fetch(backend.store.dataset(row).thumbnail(number)))


@router.get("/{id}/overlap/{target}")
def get_overlap(id: str, target: str, backend: BackendDep, project: Project) -> OverlapView:
    """Report the images that a source shares with a target, and the classes that only one has."""
    with backend.database.read() as session:
        rows = [lookup.ready_dataset(session, project, own) for own in (id, target)]
    found = overlap(*(backend.store.dataset(row).without_images() for row in rows))
    return OverlapView(**found.model_dump(), description=overlap_lines(found))


@router.delete("/{id}", status_code=204)
def delete_dataset(
    id: str,
    backend: BackendDep,
    project: Project,
    keep_derived: Annotated[
        bool, Query(description="Keep its cached masks and features for `L3_KEEP_SECONDS`.")
    ] = False,
) -> None:
    """Delete a dataset. Its checkpoints and metrics stay.

    This is refused while an unfinished job needs the dataset.
    """
    records.delete(backend, project, id, keep_derived)


def _added(request: Request, idempotency: Idempotency, id: str) -> DatasetView:
    view = get_dataset(id, idempotency.backend, idempotency.project)
    for importer in request.app.state.importers:
        importer.tick_now()
    return view
