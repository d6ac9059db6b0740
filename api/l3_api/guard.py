"""Authenticates callers and limits their request rate and body size, before any route runs."""

import ipaddress
import math
import secrets
import time
from urllib.parse import urlsplit

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from l3.service.access import keys
from l3.service.backend import Backend
from l3.service.errors import Unavailable
from l3.service.settings import DEFAULT_PROJECT
from l3_api import page
from l3_api.problems import problem
from l3_api.proxies import is_proxied

MAX_JSON_BYTES = 2**20
OPEN_PATHS = frozenset({"/healthz", "/readyz", *page.PATHS})


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class GuardMiddleware:
    def __init__(self, app: ASGIApp, backend: Backend, on_loopback: bool) -> None:
        self._app, self._backend, self._on_loopback = app, backend, on_loopback
        self._settings = backend.settings
        self._rate = RateLimitItemPerMinute(self._settings.requests_per_minute)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        limit, too_large = self._body_limit(scope["path"], scope["method"])
        try:
            if scope["path"] not in OPEN_PATHS:
                scope.setdefault("state", {})["project"] = await self._authenticate(scope, headers)
            if int(headers.get("content-length", 0)) > limit:
                raise HTTPException(413, too_large)
        except HTTPException as refusal:
            response = problem(refusal.status_code, refusal.detail, refusal.headers)
            return await response(scope, receive, send)
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, too_large)
            return message

        await self._app(scope, receive_within_limit, send)

    async def _authenticate(self, scope: Scope, headers: Headers) -> str:
        """Return the caller's project, or raise if the key is invalid or the rate limit is hit."""
        scheme, _, given = headers.get("authorization", "").partition(" ")
        given = given.strip() if scheme.lower() == "bearer" else ""
        configured_key = self._settings.api_key
        if configured_key and secrets.compare_digest(given.encode(), configured_key.encode()):
            project, caller = DEFAULT_PROJECT, "L3_API_KEY"
        else:
            try:
                project, caller = await run_in_threadpool(self._look_up, given, scope)
            except Unavailable:  # Its message names hosts, and this caller may be anyone.
                detail = "The database cannot be reached."
                raise HTTPException(503, detail, {"Retry-After": "1"}) from None
        # Callers without a key are counted by address, so that they use up no key's limit.
        self._check_rate_limit(caller or f"{project} from {(scope.get('client') or [''])[0]}")
        if not project:
            detail = "Send a valid key as `Authorization: Bearer KEY` (L3_API_KEY for `l3`)."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        return project

    def _look_up(self, given: str, scope: Scope) -> tuple[str, str]:
        """Return the caller's project and key id. Each is an empty string if there is none."""
        with self._backend.database.read() as session:
            if given and (key := keys.find(session, given)):
                return key.project_id, key.id
            locked = self._settings.api_key or not self._on_loopback or keys.any_exist(session)
        if locked:
            return "", ""
        _check_is_local(scope)
        return DEFAULT_PROJECT, ""

    def _check_rate_limit(self, caller: str) -> None:
        if not self._limiter.hit(self._rate, caller):
            wait = self._limiter.get_window_stats(self._rate, caller).reset_time - time.time()
            detail = f"Over {self._rate.amount:,} requests in a minute (L3_REQUESTS_PER_MINUTE)."
            raise HTTPException(429, detail, {"Retry-After": str(max(math.ceil(wait), 1))})

    def _body_limit(self, path: str, method: str) -> tuple[int, str]:
        """Return the largest body that a route takes, and the message for a larger one."""
        if path in ("/v1/datasets", "/v1/checkpoints") or method == "PATCH":
            limit, fix = self._settings.max_upload_bytes, " Split it, or raise L3_MAX_UPLOAD_BYTES."
        elif path.endswith("/predict"):
            limit, fix = self._settings.max_predict_bytes, " Send fewer images, or use a job."
        else:
            limit, fix = MAX_JSON_BYTES, ""
        return limit, f"The body is over the limit of {limit:,} bytes.{fix}"


def _check_is_local(scope: Scope) -> None:
    """Refuse a request that comes through a proxy or from another site's page in a browser.

    A server with no key trusts any caller on this machine, and both of those connect from it.
    """
    if is_proxied(scope):
        raise HTTPException(
            403,
            "This server has no key yet, so a request that may have come through a proxy is "
            "refused. Make a key on the server with `l3 keys create`.",
        )
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    if not is_loopback(_name_in(host)):
        raise HTTPException(403, f"Host {host!r} is refused. Use localhost, or make a key.")
    is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if is_foreign or headers.get("origin") not in (None, f"http://{host}"):
        raise HTTPException(403, "Requests from other web origins are refused.")


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
