"""Logs each request, and collects Prometheus metrics about requests and the queue."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from l3.service.backend import Backend
from l3.service.db import lookup
from l3.service.db.tables import JobRow, utc_now
from l3.service.errors import Unavailable
from l3.service.ids import new_id
from l3_api.inference import Inference

log = logging.getLogger(__name__)


class ServiceMetrics(Collector):
    """The service's Prometheus metrics. None of them names a project or anything in one."""

    def __init__(self, backend: Backend, inference: Inference) -> None:
        self._backend, self._inference = backend, inference
        self.registry = registry = CollectorRegistry()
        by = ["method", "route"]
        self.requests = Counter(
            "l3_requests", "Requests answered.", [*by, "status"], registry=registry
        )
        self.seconds = Histogram(
            "l3_request_seconds", "Time taken to answer a request.", by, registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield GaugeMetricFamily(
            "l3_inference_requests",
            "Prediction requests queued or running.",
            self._inference.in_flight,
        )
        found = []
        with suppress(Unavailable):
            found = self._database_gauges()
        yield GaugeMetricFamily("l3_database_up", "Whether the database answered.", bool(found))
        yield from found

    def _database_gauges(self) -> list[GaugeMetricFamily]:
        jobs = GaugeMetricFamily("l3_jobs", "Jobs and steps, by status.", labels=["status"])
        counts = select(JobRow.status, func.count()).group_by(JobRow.status)
        with self._backend.database.read() as session:
            found = dict(session.execute(counts).all())
            oldest = session.scalar(select(func.min(JobRow.created_at)).filter_by(status="queued"))
            workers = len(session.scalars(lookup.live_workers(self._backend.database)).all())
        for status in ("queued", "running", "succeeded", "failed", "cancelled"):
            jobs.add_metric([status], found.get(status, 0))
        age = (utc_now() - oldest).total_seconds() if oldest else 0
        return [
            jobs,
            GaugeMetricFamily("l3_oldest_queued_seconds", "Age of the oldest queued job.", age),
            GaugeMetricFamily("l3_workers", "Devices with a live worker.", workers),
        ]


class ObservabilityMiddleware:
    """Gives each request an id, and logs, counts and times it."""

    def __init__(self, app: ASGIApp, service_metrics: ServiceMetrics) -> None:
        self._app, self._metrics = app, service_metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, id, status = time.perf_counter(), new_id(), 500
        state = scope.setdefault("state", {})

        async def send_and_note(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                added = [(b"x-request-id", id.encode()), (b"x-content-type-options", b"nosniff")]
                message["headers"] = [*message.get("headers", []), *added]
            await send(message)

        try:
            await self._app(scope, receive, send_and_note)
        finally:
            seconds, route = time.perf_counter() - began, getattr(scope.get("route"), "path", "")
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            self._metrics.requests.labels(method, route, status).inc()
            self._metrics.seconds.labels(method, route).observe(seconds)
            log_fields = {"request": id, "method": method, "path": scope["path"], "status": status}
            log_fields |= {"seconds": round(seconds, 4), "project": state.get("project")}
            # Clients poll with GET, which would flood the log.
            level = logging.DEBUG if method == "GET" and status < 400 else logging.INFO
            log.log(level, "Request", extra=log_fields)
