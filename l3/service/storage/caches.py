"""Keeps each project's cache on this machine within its cap, and clears it on request."""

from sqlalchemy import func, select

from l3.client.views import UNFINISHED
from l3.core import eviction
from l3.service.backend import Backend
from l3.service.db.tables import JobRow, Project


def trim_all(backend: Backend) -> None:
    """Trim every project's cache to the cap."""
    with backend.database.read() as session:
        projects = session.scalars(select(Project.id)).all()
    for project in projects:
        if backend.settings.cache_of(project).exists():
            trim(backend, project, backend.settings.cache_bytes)


def trim(backend: Backend, project: str, cap: int) -> None:
    """Trim a project's cache, but keep what has been used since its oldest unfinished job came.

    A job that is paused, or between two steps, has no process that could hold a lease. If it lost
    its entries each time, a job that is larger than the cap would never end.
    """
    oldest = select(func.min(JobRow.created_at)).where(
        JobRow.project_id == project, JobRow.status.in_(UNFINISHED)
    )
    with backend.database.read() as session:
        since = session.scalar(oldest)
    cache = backend.settings.cache_of(project)
    eviction.renew_lease(cache, "service", since.timestamp() if since else None)
    eviction.trim(cache, cap)
