"""The report on what a cache holds. The client's wheel includes this module."""

from pydantic import BaseModel, Field


class CacheUsage(BaseModel):
    """The disk space that a project's cache takes, in bytes."""

    kinds: dict[str, int] = Field(description="The bytes of `features`, `masks` and `students`.")
    total_bytes: int
    cap_bytes: int | None = Field(description="The size cap, or null if there is none.")
    folder: str | None = Field(description="The cache's folder. The REST API does not reveal it.")
