"""What the REST API answers with, and the client reads. Imports nothing of the server."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from l3.manifest import Verdict

Item = TypeVar("Item")
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED = ("queued", "running")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="Pass as `after` for the next page; null on the last.")


class ProgressView(BaseModel):
    stage: str
    done: int
    total: int
    step: "ProgressView | None" = Field(None, description="The running step's own progress.")


class DatasetView(BaseModel):
    id: str
    name: str
    status: Literal["importing", "ready", "failed"]
    error: str | None
    progress: ProgressView | None
    created_at: datetime
    samples: int | None = None
    digest: str | None = None
    columns: list[str] | None = None
    labelled: bool | None = None
    has_own_masks: bool | None = None
    feature_width: int | None = Field(None, description="0 unless features stand for its images.")
    questions: int | None = None
    absent_questions: int | None = Field(None, description="About images that it lacks: left out.")


class MetricView(BaseModel):
    id: str
    task: str
    method: str
    domain: str
    name: str
    value: float | None
    seed: int
    samples: int
    condition: dict[str, Any] | None
    checkpoint: str
    source: str | None
    target: str | None
    job: str


class CheckpointView(BaseModel):
    id: str
    method: str
    parent: str | None
    source: str | None
    target: str | None
    size: int
    manifest: dict[str, Any]
    created_at: datetime


class JobView(BaseModel):
    id: str
    kind: str
    status: Status
    spec: dict[str, Any]
    parent: str | None
    attempt: int
    progress: ProgressView | None
    error: str | None
    checkpoint: str | None = Field(description="What a `train` or `adapt` job made.")
    checkpoints: list[str] = Field(description="All that the job and its steps made.")
    metrics: list[MetricView]
    report: dict[str, Any] | None = None
    verdict: Verdict | None = Field(None, description="Of an `adapt` job on a classifier.")
    files: list[str] = Field([], description="Each is at /v1/jobs/{id}/files/{name}.")
    warnings: list[str] = []
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class Predictions(BaseModel):
    predictions: list[dict[str, Any]]
