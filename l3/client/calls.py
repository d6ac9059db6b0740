"""What a caller asks of the service."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

from pydantic import BaseModel

from l3.client.errors import JobFailed, ServiceError
from l3.client.sending import send
from l3.client.transport import Transport
from l3.client.views import (
    UNFINISHED,
    AliasView,
    CheckpointView,
    DatasetView,
    EstimateView,
    JobView,
    LogView,
    MetricView,
    Prediction,
    WorkerView,
)
from l3.core.outcomes import Overlap
from l3.core.progress import Progress, silent
from l3.errors import InvalidDataset

PREDICTED_IMAGES, PREDICTED_BYTES = 64, 16 * 2**20
"""In one request."""

Polled = TypeVar("Polled")
View = TypeVar("View", bound=BaseModel)
File = Path | str


class Client:
    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 660,
        patience: float = 60,
        use_proxies: bool = True,
    ) -> None:
        """With no `url`, it takes L3_URL or this machine's port 8000, and L3_API_KEY.

        A request is sent again for `patience` seconds while the service is away or busy.
        """
        if url is None:
            url = os.environ.get("L3_URL") or "http://127.0.0.1:8000"
            api_key = api_key or os.environ.get("L3_API_KEY")
        self._transport = Transport(url, api_key, timeout, patience, use_proxies)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.http.close()

    def upload(
        self, path: File, name: str = "", progress: Progress = silent, **options: Any
    ) -> DatasetView:
        """Send a folder or a file, and wait until it is ready. Its name defaults to the path's.

        The options say how to read it, such as `labels="train.csv"` or `skip_bad=True`.
        """
        name = name or _name_of(Path(path).resolve())
        upload = send(self._transport, Path(path), f"Uploading {name}", progress)
        added = self._call(
            DatasetView, "POST", "datasets", params={"name": name, "upload": upload, **options}
        )
        return self._imported(added.id, progress)

    def add_folder(
        self, path: File, name: str = "", progress: Progress = silent, **options: Any
    ) -> DatasetView:
        """The same for a folder of the server's, or an s3:// URL, where it allows them."""
        body = {"path": str(path), "name": name or _name_of(Path(path)), **options}
        return self._imported(
            self._call(DatasetView, "POST", "datasets", "folders", json=body).id, progress
        )

    def dataset(self, id: str) -> DatasetView:
        return self._call(DatasetView, "GET", "datasets", id)

    def datasets(self, **filters: Any) -> Iterator[DatasetView]:
        return self._listed(DatasetView, "datasets", **filters)

    def overlap(self, source: str, target: str) -> Overlap:
        return self._call(Overlap, "GET", "datasets", source, "overlap", target)

    def delete_dataset(self, id: str, keep_derived: bool = False) -> None:
        """Whatever shows or names its images goes too, so download a job's files first.

        With `keep_derived`, its cached masks and features stay for a while, for the next upload.
        """
        self._transport.delete(_path("datasets", id), params={"keep_derived": keep_derived})

    def submit(self, kind: str, **spec: Any) -> JobView:
        return self._call(JobView, "POST", "jobs", json={"kind": kind, **spec})

    def validate(self, kind: str, **spec: Any) -> EstimateView:
        """Refused as `submit` would be, and otherwise the time that it may take."""
        return self._call(EstimateView, "POST", "jobs", "validate", json={"kind": kind, **spec})

    def job(self, id: str) -> JobView:
        return self._call(JobView, "GET", "jobs", id)

    def jobs(self, **filters: Any) -> Iterator[JobView]:
        return self._listed(JobView, "jobs", **filters)

    def logs(self, id: str) -> Iterator[LogView]:
        return self._listed(LogView, "jobs", id, "logs")

    def cancel(self, id: str) -> JobView:
        return self._call(JobView, "POST", "jobs", id, "cancel")

    def retry(self, id: str) -> JobView:
        """Queue a failed or cancelled job again. One that is under way is left to go on."""
        try:
            return self._call(JobView, "POST", "jobs", id, "retry")
        except ServiceError as error:
            if error.status == 409 and (job := self.job(id)).status in UNFINISHED:
                return job
            raise

    def wait(
        self, id: str, watch: Callable[[JobView], None] | None = None, progress: Progress = silent
    ) -> JobView:
        """The job once it has succeeded; otherwise `JobFailed`. Outlasts a server's restart."""
        for job in _polling(lambda: self.job(id)):
            if watch:
                watch(job)
            if job.progress:
                progress(job.progress.stage, job.progress.done, job.progress.total)
            if job.status not in UNFINISHED:
                break
        if job.status != "succeeded":
            raise JobFailed(job)
        return job

    def run(self, kind: str, *, progress: Progress = silent, **spec: Any) -> JobView:
        """Submit a job, and wait for it."""
        return self.wait(self.submit(kind, **spec).id, progress=progress)

    def metrics(self, **filters: Any) -> Iterator[MetricView]:
        return self._listed(MetricView, "metrics", **filters)

    def workers(self) -> Iterator[WorkerView]:
        return self._listed(WorkerView, "workers")

    def checkpoint(self, id: str) -> CheckpointView:
        return self._call(CheckpointView, "GET", "checkpoints", id)

    def lineage(self, id: str) -> list[CheckpointView]:
        """Oldest first."""
        return list(self._listed(CheckpointView, "checkpoints", id, "lineage"))

    def set_alias(self, name: str, checkpoint: str) -> AliasView:
        return self._call(AliasView, "PUT", "aliases", name, json={"checkpoint": checkpoint})

    def upload_checkpoint(
        self, path: File, progress: Progress = silent, **how: Any
    ) -> CheckpointView:
        """An l3 checkpoint; or with `arch` and the `import` job's fields, your own weights."""
        upload = send(self._transport, Path(path), "Uploading", progress)
        job = self.run("import", upload=upload, **how)
        self._transport.delete(_path("uploads", upload))
        return self.checkpoint(job.id)

    def download_checkpoint(self, id: str, out: File) -> Path:
        return self._transport.download(_path("checkpoints", id, "download"), Path(out))

    def download_file(self, job: str, name: str, out: File) -> Path:
        return self._transport.download(_path("jobs", job, "files", name), Path(out))

    def predict(
        self,
        checkpoint: str,
        images: Sequence[File] | File,
        do: Mapping[str, object] | None = None,
        question: str | None = None,
        explain: bool = False,
        label: str | None = None,
    ) -> list[Prediction]:
        """For any number of image files, in their order."""
        query = {"do": [f"{name}={value}" for name, value in (do or {}).items()]}
        query |= {} if question is None else {"question": [question]}
        query |= {"explain": ["true"]} if explain else {}
        query |= {} if label is None else {"label": [label]}
        path, rows = _path("checkpoints", checkpoint, "predict"), []
        for files in _batches([images] if isinstance(images, Path | str) else images):
            rows += self._transport.json("POST", path, params=query, files=files)["predictions"]
        return [Prediction.model_validate(row) for row in rows]

    def _imported(self, id: str, progress: Progress) -> DatasetView:
        for dataset in _polling(lambda: self.dataset(id)):
            if dataset.progress:
                progress(dataset.progress.stage, dataset.progress.done, dataset.progress.total)
            if dataset.status != "importing":
                break
        if dataset.status == "failed":
            raise InvalidDataset(f"Dataset {dataset.name!r}: {dataset.error}")
        return dataset

    def _call(self, view: type[View], method: str, *parts: str, **request: Any) -> View:
        return view.model_validate(self._transport.json(method, _path(*parts), **request))

    def _listed(self, view: type[View], *parts: str, **filters: Any) -> Iterator[View]:
        after = ""
        while after is not None:
            page = self._transport.json("GET", _path(*parts), params={**filters, "after": after})
            yield from map(view.model_validate, page["items"])
            after = page["next"]


def _name_of(path: Path) -> str:
    return "".join(filter(str.isprintable, path.name))[-200:].strip() or "dataset"


def _path(*parts: str) -> str:
    return "/".join(["/v1", *(quote(part, safe="") for part in parts)])


def _batches(images: Sequence[File]) -> Iterator[list[tuple[str, tuple[str, bytes]]]]:
    files: list[tuple[str, tuple[str, bytes]]] = []
    for image in map(Path, images):
        content = image.read_bytes()
        size = len(content) + sum(len(held) for _, (_, held) in files)
        if files and (len(files) == PREDICTED_IMAGES or size > PREDICTED_BYTES):
            yield files
            files = []
        files.append(("images", (image.name, content)))
    if files:
        yield files


def _polling(get: Callable[[], Polled]) -> Iterator[Polled]:
    pause = 0.05
    while True:
        yield get()
        time.sleep(pause)
        pause = min(pause * 1.3, 0.5)
