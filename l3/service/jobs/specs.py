"""What a caller may ask of each kind of job."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, TypeAdapter, model_validator

from l3.catalog import imported
from l3.core.settings import MAX_NOISE

MAX_SEED = 2**32 - 1

Seed = Annotated[int, Field(ge=0, le=MAX_SEED)]
Noise = Annotated[
    int,
    Field(ge=0, le=MAX_NOISE, description="A step of diffusion noise, if the task takes it."),
]
HoldOut = Annotated[bool, Field(description="Leave the target's held-out images unseen.")]
CheckSet = Annotated[
    str | None,
    Field(description="A dataset of a few labelled target images, which adaptation never sees."),
]
Domain = Literal["source", "target"]


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ExtractSpec(Spec):
    kind: Literal["extract"] = "extract"
    dataset: str
    settings: dict[str, Any] = {}
    sample: int | None = Field(None, ge=1, description="Only this many images, as a preview.")


class TrainingSpec(Spec):
    task: str
    settings: dict[str, Any] = {}
    backbone: str | None = Field(None, description="Short for the setting of this name.")

    @property
    def all_settings(self) -> dict[str, Any]:
        return self.settings | ({} if self.backbone is None else {"backbone": self.backbone})

    @model_validator(mode="after")
    def _one_backbone(self) -> Self:
        if self.backbone not in (None, self.settings.get("backbone", self.backbone)):
            raise ValueError("`backbone` and the setting of that name disagree; give one")
        return self


class TrainSpec(TrainingSpec):
    kind: Literal["train"] = "train"
    method: str | None = Field(None, description="By default the task's own.")
    dataset: str
    seed: Seed = 0
    target: str | None = Field(None, description="For a method that trains with it: `dann`.")
    check: CheckSet = None
    hold_out: HoldOut = False


class AdaptSpec(Spec):
    kind: Literal["adapt"] = "adapt"
    checkpoint: str
    dataset: str
    method: str | None = None
    settings: dict[str, Any] = {}
    seed: Seed | None = Field(None, description="By default the checkpoint's.")
    source: str | None = Field(None, description="For a method that adapts with it: `adda`.")
    check: CheckSet = None
    hold_out: HoldOut = False
    noise: Noise = 0


class EvaluateSpec(Spec):
    kind: Literal["evaluate"] = "evaluate"
    checkpoint: str
    dataset: str
    standard_split: bool = Field(
        False, description="Score only the images that adapting to this dataset would leave."
    )
    without: str | None = Field(None, description="A dataset whose images are not scored.")
    noise: Noise = 0


class PredictSpec(Spec):
    kind: Literal["predict"] = "predict"
    checkpoint: str
    dataset: str
    question: str | None = Field(None, description="A question to ask of every image.")
    do: dict[str, str | bool | int | FiniteFloat] = Field(
        {}, description="Factors to set, if the task takes them."
    )


class ImportSpec(Spec, imported.Choices):
    """With `arch`, the upload is a classifier's weights. Without, it is an l3 checkpoint."""

    kind: Literal["import"] = "import"
    upload: str
    arch: str | None = Field(None, min_length=1, max_length=500)
    classes: list[str] | dict[str, str] | dict[str, int] = Field(
        [], description="A list, each folder's name, or each name's index. By default the model's."
    )
    preprocessing: dict[str, Any] = {}


class Direction(Spec):
    source: str
    target: str
    check: CheckSet = None


class Variant(Spec):
    """A method with settings of its own, reported under its own name."""

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=64)
    method: str
    settings: dict[str, Any] = {}


class ExperimentSpec(TrainingSpec):
    kind: Literal["experiment"] = "experiment"
    methods: list[str] = Field([], max_length=100)
    variants: list[Variant] = Field([], max_length=100)
    source: str | None = None
    target: str | None = None
    check: CheckSet = None
    directions: list[Direction] = Field([], max_length=100)
    seeds: list[Seed] = Field([0], min_length=1, max_length=100)
    noise: list[Noise] = Field([], max_length=20, description="Further targets, with noise.")
    score_held_out: bool = Field(
        True, description="If adapting saw the held-out images, adapt again without them."
    )

    @property
    def all_directions(self) -> list[Direction]:
        if self.source is None or self.target is None:
            return list(dict.fromkeys(self.directions))
        first = Direction(source=self.source, target=self.target, check=self.check)
        return list(dict.fromkeys([first, *self.directions]))

    @model_validator(mode="after")
    def _has_a_direction(self) -> Self:
        if (self.source is None) != (self.target is None) or not self.all_directions:
            raise ValueError("give both `source` and `target`, or `directions`")
        if self.check is not None and self.target is None:
            raise ValueError("give `check` beside `target`, or in each of `directions`")
        return self


CheckpointSpec = AdaptSpec | EvaluateSpec | PredictSpec
"""The kinds of job that start from a checkpoint."""
JobSpec = Annotated[
    ExtractSpec | TrainSpec | AdaptSpec | EvaluateSpec | PredictSpec | ImportSpec | ExperimentSpec,
    Field(discriminator="kind"),
]
JOB_SPEC: TypeAdapter[JobSpec] = TypeAdapter(JobSpec)


class StepInfo(BaseModel):
    """A job's place in the plan that it is part of. Callers cannot set this."""

    title: str = ""
    name: str | None = None
    """What a trained checkpoint is reported as, where that is not its method."""
    domain: Domain | None = None
    condition: dict[str, Any] | None = None
    splits: list[str | None] | None = None
    """The splits whose scores are kept, where not all are."""
    part: tuple[int, int] | None = None
    pictured: dict[str, tuple[str, str]] = {}
    """The trained and the final checkpoint of each method in an experiment's picture."""
    work: str = ""
    estimate: float = 0
    """What kind of work it is, and its seconds on one CPU core: see `estimates`."""
