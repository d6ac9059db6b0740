"""These routes serve health checks and Prometheus metrics."""

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from sqlalchemy import select

from l3.service.db.tables import Project
from l3.service.errors import StoreRefused, Unavailable
from l3_api.dependencies import BackendDep

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """Report that the API's process is running."""
    return {"status": "ok"}


@router.get("/readyz")
def ready(backend: BackendDep) -> dict[str, str]:
    """Report whether the database, the store and the broker can be used. If not, answer 503."""
    try:
        with backend.database.read() as session:
            session.scalar(select(Project.id).limit(1))
    except Unavailable:
        # The cause names hosts and users, and this route takes no key.
        raise Unavailable("The database cannot be reached.") from None
    try:
        backend.store.check()
    except StoreRefused as error:
        raise Unavailable(str(error)) from None
    if not backend.broker.reachable():
        raise Unavailable("The broker cannot be reached.")
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
def prometheus(request: Request) -> bytes:
    """Return the service's operational metrics for Prometheus. Scores are at /v1/metrics."""
    return generate_latest(request.app.state.service_metrics.registry)
