"""Builds the FastAPI application from its routes and middleware."""

from fastapi import FastAPI

import l3
from l3.service.backend import Backend
from l3_api import page, problems, schema
from l3_api.guard import GuardMiddleware
from l3_api.importer import Importer
from l3_api.inference import Inference
from l3_api.observability import ObservabilityMiddleware, ServiceMetrics
from l3_api.routes import (
    aliases,
    cache,
    checkpoints,
    datasets,
    doctor,
    health,
    jobs,
    metrics,
    predictions,
    tasks,
    uploads,
    workers,
)


def create_app(
    backend: Backend, importers: list[Importer], inference: Inference, *, on_loopback: bool
) -> FastAPI:
    """Return the application. With no importers, it serves only predictions and health checks."""
    # The documentation pages are off, since they would run another site's scripts on this origin.
    app = FastAPI(
        title="l3",
        version=l3.__version__,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses=schema.PROBLEMS,
    )
    app.state.backend = backend
    app.state.importers = importers
    app.state.inference = inference
    app.state.service_metrics = service_metrics = ServiceMetrics(backend, inference)
    app.add_middleware(GuardMiddleware, backend=backend, on_loopback=on_loopback)
    app.add_middleware(ObservabilityMiddleware, service_metrics=service_metrics)
    problems.add_handlers(app)
    others = (
        (datasets, uploads, jobs, checkpoints, aliases, metrics, tasks, workers, cache, doctor)
        if importers
        else ()
    )
    for collection in (predictions, *others, health):
        app.include_router(collection.router)
    if importers:
        page.add_to(app)
    return app
