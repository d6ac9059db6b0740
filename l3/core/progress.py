"""How long work reports itself, whoever listens: a terminal, a job row or nobody."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with (stage, done, total), possibly many times a second."""


def silent(stage: str, done: int, total: int) -> None:
    """Report to nobody."""
