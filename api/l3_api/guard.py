"""Who may call, and with how large a body. Runs before any route reads a byte."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from l3.service.settings import ServiceSettings
from l3_api.problems import problem

MAX_JSON_BYTES = 2**20
_OPEN_PATHS = ("/healthz", "/readyz")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, settings: ServiceSettings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        limit, too_large = self._limit(scope["path"])
        refusal = None if scope["path"] in _OPEN_PATHS else self._refusal(headers)
        if refusal is None and int(headers.get("content-length", 0)) > limit:
            refusal = problem(413, too_large)
        if refusal is not None:
            return await refusal(scope, receive, send)
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, too_large)
            return message

        await self._app(scope, receive_within_limit, send)

    def _refusal(self, headers: Headers) -> Response | None:
        if key := self._settings.api_key:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            right = secrets.compare_digest(given.strip().encode(), key.encode())
            if right and scheme.lower() == "bearer":
                return None
            detail = "Send the server's key as `Authorization: Bearer KEY` (L3_API_KEY for `l3`)."
            return problem(401, detail, {"WWW-Authenticate": "Bearer"})
        # With no key, only being on this machine authorises, and so is every page in its browser.
        host = headers.get("host", "")
        if not is_loopback(_name_in(host)):
            return problem(403, f"Host {host!r} is refused. Use localhost, or set L3_API_KEY.")
        if headers.get("origin") not in (None, f"http://{host}") or headers.get(
            "sec-fetch-site"
        ) in ("cross-site", "same-site"):
            return problem(403, "Requests from other web origins are refused.")
        return None

    def _limit(self, path: str) -> tuple[int, str]:
        if path.rstrip("/") == "/v1/datasets":
            limit, fix = self._settings.max_upload_bytes, " Split it, or raise L3_MAX_UPLOAD_BYTES."
        elif path.endswith("/predict"):
            limit, fix = self._settings.max_predict_bytes, " Send fewer images, or use a job."
        else:
            limit, fix = MAX_JSON_BYTES, ""
        return limit, f"The body is over the limit of {limit:,} bytes.{fix}"


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
