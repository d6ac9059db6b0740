"""What the REST API answers with, and the client reads. Imports nothing of the server."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from l3.outcomes import Check, DatasetReport, Verdict

Item = TypeVar("Item")
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED = ("queued", "running")
ENDED_IN_VAIN = ("failed", "cancelled")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="Pass as `after` for the next page; null on the last.")


class ProgressView(BaseModel):
    stage: str
    done: int
    total: int
    step: "ProgressView | None" = Field(None, description="The running step's own progress.")
    losses: dict[str, list[tuple[int, float]]] = Field({}, description="By stage: step and loss.")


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
    report: DatasetReport | None = None


class MetricView(BaseModel):
    id: str
    task: str
    method: str
    domain: str
    name: str
    value: float | None
    interval: tuple[float, float] | None = Field(description="At 95%.")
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
    aliases: list[str]
    explains: bool = Field(description="Whether it has Grad-CAM.")
    manifest: dict[str, Any]
    created_at: datetime


class JobView(BaseModel):
    id: str
    kind: str
    title: str = Field(description="For a step, its part in the whole.")
    status: Status
    spec: dict[str, Any]
    parent: str | None
    attempt: int
    progress: ProgressView | None
    error: str | None
    checkpoint: str | None = Field(description="What a `train`, `adapt` or `import` job made.")
    checkpoints: list[str] = Field(description="All that the job and its steps made.")
    metrics: list[MetricView]
    report: dict[str, Any] | None = None
    verdict: Verdict | None = Field(None, description="Of an `adapt` job on a classifier.")
    check: Check | None = Field(None, description="Of an `adapt` job with a check set.")
    files: list[str] = Field([], description="Each is at /v1/jobs/{id}/files/{name}.")
    warnings: list[str] = []
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class LogView(BaseModel):
    id: str
    job: str
    attempt: int
    message: str
    created_at: datetime


class EstimateView(BaseModel):
    steps: int
    seconds: float = Field(description="Of one worker's time. Waiting is not counted.")
    measured: bool = Field(description="Whether it follows this project's own like jobs.")


class UploadView(BaseModel):
    id: str
    size: int
    received: int = Field(description="The offset to go on from.")


class AliasView(BaseModel):
    name: str
    checkpoint: str
    updated_at: datetime


class WorkerView(BaseModel):
    id: str
    host: str
    device: str
    description: str
    busy: bool
    job: str | None = Field(description="What it is running, if that is this project's.")
    created_at: datetime


class TaskView(BaseModel):
    name: str
    methods: list[str]
    default_method: str


class Decoded(BaseModel):
    image: str = Field(description="A PNG, in base64.")
    means: list[float]
    deviations: list[float] = Field(description="With `means`, of each latent on the source.")


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


class Prediction(BaseModel, extra="allow"):
    """The fields of other tasks are left out. `prediction["label"]` works too."""

    file_name: str
    label: str | None = None
    confidence: float | None = None
    probabilities: dict[str, float] | None = None
    logits: list[float] | None = None
    grad_cam: list[list[float]] | None = None
    values: dict[str, float] | None = None
    answer: str | None = None
    latents: list[float] | None = None
    factors: dict[str, Any] | None = None
    intervened: dict[str, Any] | None = None

    def __getitem__(self, name: str) -> Any:
        return self.model_dump(exclude_unset=True)[name]


class Predictions(BaseModel):
    predictions: list[Prediction]
