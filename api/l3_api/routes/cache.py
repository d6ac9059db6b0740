"""These routes show and clear the caller's cache of masks and features."""

from fastapi import APIRouter

from l3.core import eviction
from l3.core.cache_usage import CacheUsage
from l3.service.storage import caches
from l3_api.dependencies import BackendDep, Project

router = APIRouter(prefix="/v1/cache", tags=["cache"])


@router.get("")
def get_cache(backend: BackendDep, project: Project) -> CacheUsage:
    """Return the size of the project's cache on the API's machine, by kind."""
    usage = eviction.usage(backend.settings.cache_of(project), backend.settings.cache_bytes)
    return usage.model_copy(update={"folder": None})


@router.delete("")
def clear_cache(backend: BackendDep, project: Project) -> CacheUsage:
    """Clear the project's cache on the API's machine, and return what is left.

    Entries that unfinished jobs may still need are kept.
    """
    caches.trim(backend, project, 0)
    return get_cache(backend, project)
