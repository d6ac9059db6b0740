"""What the REST API answers with, and the client reads. Imports nothing of the server."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from l3.core.outcomes import Check, DatasetReport, Verdict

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


class MethodView(BaseModel):
    adapts: bool
    trains_with_target: bool
    adapts_with_source: bool
    explains: bool
    exports: list[str] = Field(description="The formats. ONNX needs settings that read no masks.")
    cost: dict[str, float] = Field(description="Rough seconds on one CPU core.")
    settings: dict[str, Any] = Field(description="The JSON Schema of its settings.")
    adaptable: list[str] = Field(description="The settings that adapting may change.")


class TaskMetricView(BaseModel):
    name: str
    better: Literal["higher", "lower"]
    description: str
    is_share: bool
    plotted: bool
    by_column: bool = Field(description="Whether tables show its parts, as `NAME/PART`.")


class OutputView(BaseModel):
    job: str = Field(description="The kind of job that writes them. Experiments write them all.")
    files: list[str]
    shows_images: bool = Field(description="If true, they are deleted with their dataset.")
    methods: list[str] = Field(description="The methods that lead to them, if not all do.")


class TaskView(BaseModel):
    name: str
    description: str
    methods: list[str]
    default_method: str
    method_details: dict[str, MethodView]
    metrics: list[TaskMetricView]
    options: list[str]
    outputs: list[OutputView]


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
