"""The callback through which long-running work reports progress, to a terminal or a job."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""It is called with (stage, done, total), possibly many times a second."""


def silent(stage: str, done: int, total: int) -> None:
    """Ignore a progress report."""
