"""These are the settings of the methods of regression."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from l3.data.formats.tables import column_name
from l3.methods.alignment.settings import AlignmentSettings, DomainWeight, RadiusSettings
from l3.methods.latents.settings import LabelledVaeSettings
from l3.methods.paper.settings import PaperSettings
from l3.methods.pixels.settings import PixelAddaSettings
from l3.methods.roles.settings import RoleSettings
from l3.methods.settings import (
    BatchNormSize,
    BatchSize,
    Steps,
    Training,
)

MAX_BATCH_PIXELS = 2**26
TURNS = {"degrees": 360.0, "deg": 360.0, "radians": math.tau, "rad": math.tau, "": None}


class RegressSettings(Training):
    columns: tuple[str, ...] = Field(
        (), description="The columns to predict. By default, every column of numbers."
    )
    angles: dict[str, Annotated[float, Field(gt=0)] | None] = Field(
        {},
        description="The angle columns, as NAME, NAME=degrees, NAME=radians or NAME=TURN.",
    )

    @field_validator("columns", mode="before")
    @classmethod
    def _as_tables_name_them(cls, given: Any) -> Any:
        names = given.split(",") if isinstance(given, str) else given
        return [column_name(str(name)) for name in names] if isinstance(names, list) else names

    @field_validator("angles", mode="before")
    @classmethod
    def _with_turns(cls, given: Any) -> Any:
        given = given.split(",") if isinstance(given, str) else given
        if isinstance(given, list | tuple):
            given = dict(str(entry).partition("=")[::2] for entry in given)
        if not isinstance(given, dict):
            return given
        return {
            column_name(str(name)): TURNS.get(str(turn).strip().lower(), turn)
            for name, turn in given.items()
        }

    def label_options(self, source: Mapping[str, list[str]] | None) -> dict[str, Any]:
        return {"columns": tuple(source or self.columns), "angles": self.angles}


class PixelRegressorSettings(RegressSettings):
    steps: Steps = 4000
    batch_size: BatchNormSize = 32
    size: int = Field(
        64,
        ge=32,
        le=512,
        multiple_of=16,
        description="The side in pixels that images are resized to.",
    )
    recolour: bool = Field(
        False, description="Whether training augments images with random colours."
    )

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.batch_size * self.size**2 > MAX_BATCH_PIXELS:
            raise ValueError(
                f"a batch would hold over {MAX_BATCH_PIXELS:,} pixels. Lower batch_size or size"
            )
        return self


class AligningRegressorSettings(PixelRegressorSettings, AlignmentSettings):
    domain_weight: DomainWeight = 0.1


class DdcRegressorSettings(AligningRegressorSettings):
    LOSS = "ddc"


class DanRegressorSettings(AligningRegressorSettings):
    LOSS = "dan"


class DannRegressorSettings(AligningRegressorSettings):
    LOSS = "dann"


class CoralRegressorSettings(AligningRegressorSettings):
    LOSS = "coral"

    domain_weight: DomainWeight = 1.0


class HafnRegressorSettings(AligningRegressorSettings, RadiusSettings):
    domain_weight: DomainWeight = 0.005


class AddaRegressorSettings(PixelRegressorSettings, PixelAddaSettings):
    ADAPTABLE = PixelAddaSettings.ADAPTABLE


class PaperRegressorSettings(RegressSettings, LabelledVaeSettings, PaperSettings):
    ADAPTABLE = PaperSettings.ADAPTABLE

    batch_size: BatchSize = 32


class TokenRegressorSettings(RoleSettings, RegressSettings):
    steps: Steps = 6000
