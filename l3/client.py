"""A small client for the REST API. Free of torch."""

import os
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Self, TypeVar

import httpx

from l3.data.files import list_files
from l3.errors import InvalidDataset, L3Error
from l3.folders import filling
from l3.progress import Progress, silent
from l3.service.views import UNFINISHED, CheckpointView, DatasetView, JobView, MetricView

_CHUNK_BYTES = 2**20
_OUTAGE_SECONDS = 60

Polled = TypeVar("Polled")


class ServiceError(L3Error):
    """The service refused a request, or could not be reached (`status` is None)."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class JobFailed(L3Error):
    """A job that failed or was cancelled. `job` holds whatever its steps did finish."""

    def __init__(self, job: JobView) -> None:
        super().__init__(job.error or f"Job {job.id} was cancelled.")
        self.job = job


class Client:
    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        *,
        timeout: float = 660,
        use_proxies: bool = True,
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise ServiceError(
                f"{url!r} is not a service's URL. Start it with http:// or https://."
            )
        try:
            self._http = httpx.Client(
                base_url=url,
                headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
                timeout=httpx.Timeout(timeout, connect=10),
                trust_env=use_proxies,
            )
        except httpx.InvalidURL as error:
            raise ServiceError(f"{url!r} is not a service's URL: {error}.") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._http.close()

    def upload(self, path: Path, name: str = "dataset", progress: Progress = silent) -> DatasetView:
        """Send a folder, zip or tar, and wait until it is ready."""
        with _as_archive(path, progress) as archive:
            size = os.fstat(archive.fileno()).st_size

            def chunks() -> Iterator[bytes]:
                while chunk := archive.read(_CHUNK_BYTES):
                    progress(f"Uploading {name}", archive.tell(), size)
                    yield chunk

            headers = {"Content-Length": str(size), "Content-Type": "application/octet-stream"}
            answer = self._json(
                "POST", "/v1/datasets", params={"name": name}, content=chunks(), headers=headers
            )
        return self._imported(answer["id"], progress)

    def add_folder(
        self, path: Path, name: str = "dataset", progress: Progress = silent
    ) -> DatasetView:
        """Have the service read one of its own folders in place, and wait until it is ready."""
        answer = self._json("POST", "/v1/datasets/folders", json={"path": str(path), "name": name})
        return self._imported(answer["id"], progress)

    def dataset(self, id: str) -> DatasetView:
        return DatasetView.model_validate(self._json("GET", f"/v1/datasets/{id}"))

    def delete_dataset(self, id: str) -> None:
        with self._response("DELETE", f"/v1/datasets/{id}"):
            pass

    def submit(self, kind: str, **spec: Any) -> JobView:
        return JobView.model_validate(self._json("POST", "/v1/jobs", json={"kind": kind, **spec}))

    def job(self, id: str) -> JobView:
        return JobView.model_validate(self._json("GET", f"/v1/jobs/{id}"))

    def cancel(self, id: str) -> JobView:
        return JobView.model_validate(self._json("POST", f"/v1/jobs/{id}/cancel"))

    def wait(self, id: str, watch: Callable[[JobView], None] | None = None) -> JobView:
        """The job once it has succeeded; otherwise `JobFailed`. Outlasts a server's restart."""
        for job in _polling(lambda: self.job(id)):
            if watch:
                watch(job)
            if job.status not in UNFINISHED:
                break
        if job.status != "succeeded":
            raise JobFailed(job)
        return job

    def run(self, kind: str, **spec: Any) -> JobView:
        """Submit a job, and wait for it."""
        return self.wait(self.submit(kind, **spec).id)

    def metrics(self, **filters: Any) -> Iterator[MetricView]:
        after = ""
        while after is not None:
            page = self._json("GET", "/v1/metrics", params={**filters, "after": after})
            yield from map(MetricView.model_validate, page["items"])
            after = page["next"]

    def checkpoint(self, id: str) -> CheckpointView:
        return CheckpointView.model_validate(self._json("GET", f"/v1/checkpoints/{id}"))

    def download_checkpoint(self, id: str, out: Path) -> None:
        self._download(f"/v1/checkpoints/{id}/download", out)

    def download_file(self, job: str, name: str, out: Path) -> None:
        self._download(f"/v1/jobs/{job}/files/{name}", out)

    def predict(
        self,
        checkpoint: str,
        images: Sequence[Path],
        do: Mapping[str, object] | None = None,
        question: str | None = None,
        explain: bool = False,
        label: str | None = None,
    ) -> list[dict[str, Any]]:
        files = [("images", (image.name, image.read_bytes())) for image in images]
        query = {"do": [f"{name}={value}" for name, value in (do or {}).items()]}
        query |= {} if question is None else {"question": [question]}
        query |= {"explain": ["true"]} if explain else {}
        query |= {} if label is None else {"label": [label]}
        answer = self._json(
            "POST", f"/v1/checkpoints/{checkpoint}/predict", params=query, files=files
        )
        return answer["predictions"]

    def _imported(self, id: str, progress: Progress) -> DatasetView:
        for dataset in _polling(lambda: self.dataset(id)):
            if dataset.progress:
                progress(dataset.progress.stage, dataset.progress.done, dataset.progress.total)
            if dataset.status != "importing":
                break
        if dataset.status == "failed":
            raise InvalidDataset(f"Dataset {dataset.name!r}: {dataset.error}")
        return dataset

    def _download(self, path: str, out: Path) -> None:
        with (
            self._response("GET", path) as response,
            filling(out.parent) as scratch,
            (scratch / out.name).open("wb") as file,
        ):
            file.writelines(response.iter_bytes(_CHUNK_BYTES))

    def _json(self, method: str, path: str, **request: Any) -> Any:
        with self._response(method, path, **request) as response:
            response.read()
        try:
            return response.json()
        except ValueError:
            raise ServiceError(f"{self._address} did not answer as l3 does.", 502) from None

    @contextmanager
    def _response(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **request) as response:
                if not response.is_success:
                    response.read()
                    detail = f"{self._address} answered {response.status_code} to {path}."
                    if response.headers.get("content-type") == "application/problem+json":
                        detail = response.json().get("detail", detail)
                    raise ServiceError(detail, response.status_code)
                yield response
        except httpx.TransportError as error:
            raise ServiceError(
                f"The service at {self._address} cannot be reached: {error}. Is `l3 serve` running?"
            ) from None

    @property
    def _address(self) -> str:
        return self._http.base_url.netloc.decode()


def _polling(get: Callable[[], Polled]) -> Iterator[Polled]:
    pause, answered = 0.05, time.monotonic()
    while True:
        try:
            value = get()
        except ServiceError as error:
            passing = error.status in (None, 502, 503, 504)
            if not passing or time.monotonic() - answered > _OUTAGE_SECONDS:
                raise
        else:
            answered = time.monotonic()
            yield value
        time.sleep(pause)
        pause = min(pause * 1.3, 0.5)


@contextmanager
def _as_archive(path: Path, progress: Progress) -> Iterator[IO[bytes]]:
    if not path.is_dir():
        with path.open("rb") as file:
            yield file
        return
    names = list_files(path)
    with tempfile.TemporaryFile() as packed:
        with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
            for done, name in enumerate(names, 1):
                archive.add(path / name, name)
                progress("Packing", done, len(names))
        packed.seek(0)
        yield packed
