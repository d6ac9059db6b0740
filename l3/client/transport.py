"""HTTP requests that are retried while the service is unreachable or busy."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import httpx

from l3.client.errors import ServiceError
from l3.core.atomic import staging_folder

CHUNK_BYTES = 2**20

Result = TypeVar("Result")


class Transport:
    """An HTTP connection to the service. Every request that it retries is safe to send twice."""

    def __init__(
        self, url: str, api_key: str | None, timeout: float, patience: float, use_proxies: bool
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise ServiceError(
                f"{url!r} is not a service's URL. Start it with http:// or https://."
            )
        try:
            self.http = httpx.Client(
                base_url=url,
                headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
                timeout=httpx.Timeout(timeout, connect=10),
                trust_env=use_proxies,
            )
        except httpx.InvalidURL as error:
            raise ServiceError(f"{url!r} is not a service's URL: {error}.") from None
        self._patience, self._has_answered = patience, False

    def json(self, method: str, path: str, **request: Any) -> Any:
        if method == "POST":
            request["headers"] = {"Idempotency-Key": uuid.uuid4().hex}
        return self.with_retries(lambda: self.json_once(method, path, **request))

    def json_once(self, method: str, path: str, **request: Any) -> Any:
        with self._response(method, path, **request) as response:
            response.read()
        try:
            return None if response.status_code == 204 else response.json()
        except ValueError:
            raise ServiceError(
                f"{self._address} did not answer with JSON. Check that it is an l3 service.", 500
            ) from None

    def delete(self, path: str, **request: Any) -> None:
        tries = 0

        def send() -> None:
            nonlocal tries
            tries += 1
            try:
                self.json_once("DELETE", path, **request)
            except ServiceError as error:
                if error.status != 404 or tries == 1:  # An earlier try may have deleted it.
                    raise

        self.with_retries(send)

    def download(self, path: str, out: Path) -> Path:
        def fetch() -> None:
            with (
                self._response("GET", path) as response,
                staging_folder(out.parent) as scratch,
                (scratch / out.name).open("wb") as file,
            ):
                file.writelines(response.iter_bytes(CHUNK_BYTES))

        self.with_retries(fetch)
        return out

    def with_retries(self, send: Callable[[], Result]) -> Result:
        """Call `send`, and retry transient errors with exponential backoff.

        Nothing is retried until the service has answered once, since its address may be wrong.
        """
        pause, deadline = 0.1, None
        while True:
            try:
                return send()
            except ServiceError as error:
                deadline = deadline or time.monotonic() + self._patience
                if not (error.is_transient and self._has_answered and time.monotonic() < deadline):
                    raise
                time.sleep(min(max(pause, error.retry_after), self._patience))
                pause = min(2 * pause, 5)

    @contextmanager
    def _response(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        try:
            with self.http.stream(method, path, **request) as response:
                self._has_answered = True
                if not response.is_success:
                    response.read()
                    detail = f"{self._address} answered {response.status_code} to {path}."
                    if response.headers.get("content-type") == "application/problem+json":
                        detail = response.json().get("detail", detail)
                    wait = response.headers.get("retry-after", "")
                    raise ServiceError(
                        detail, response.status_code, int(wait) if wait.isdecimal() else 0
                    )
                yield response
        except httpx.TransportError as error:
            raise ServiceError(
                f"The service at {self._address} cannot be reached: {error}. Is `l3 serve` running?"
            ) from None

    @property
    def _address(self) -> str:
        return self.http.base_url.netloc.decode()
