"""What an adaptation says of itself. The client reads these too."""

from typing import Literal

from pydantic import BaseModel

Outcome = Literal["helped", "unclear", "hurt"]


class Shift(BaseModel):
    """The target's distance from the source, in units of the source's spread."""

    before: float
    after: float
    images: int


class Verdict(BaseModel):
    """Whether adapting a classifier helped, judged from no target label."""

    outcome: Outcome
    reason: str
    estimated_accuracy: float | None
    """None for an imported model, of whose source nothing is known."""
    collapsed: bool
    evidence: dict[str, float]
    chosen: str | None = None
    """The candidate that `auto` took."""
    candidates: dict[str, str] = {}
    """What it found of each that it tried."""


class Check(BaseModel):
    """One score of the same labelled images, before and after adaptation. Intervals are at 95%."""

    name: str
    samples: int
    before: float
    after: float
    change: float
    interval: tuple[float, float] | None
    """Of the change."""
    before_interval: tuple[float, float] | None
    after_interval: tuple[float, float] | None
    better: int
    worse: int
    outcome: Outcome
