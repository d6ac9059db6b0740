"""These are the settings of the methods of regression."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from l3.data.formats.tables import column_name
from l3.methods.alignment.settings import AlignmentSettings, RadiusSettings
from l3.methods.latents.settings import LabelledVaeSettings
from l3.methods.paper.settings import PaperSettings
from l3.methods.pixels.settings import PixelAddaSettings
from l3.methods.roles.settings import RoleSettings
from l3.methods.settings import Training

MAX_BATCH_PIXELS = 2**26
TURNS = {"degrees": 360.0, "deg": 360.0, "radians": math.tau, "rad": math.tau, "": None}


class RegressSettings(Training):
    columns: tuple[str, ...] = Field((), description="By default every column of numbers.")
    angles: dict[str, Annotated[float, Field(gt=0)] | None] = Field(
        {}, description="The columns that wrap, as NAME, NAME=degrees, NAME=radians or NAME=TURN."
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
    steps: int = Field(4000, ge=1, le=10_000_000, description="Optimiser steps on the source.")
    batch_size: int = Field(32, ge=2, le=4096)
    size: int = Field(64, ge=32, le=512, multiple_of=16, description="Frames are resized to this.")
    recolour: bool = Field(False, description="Whether training sees frames in random colours.")

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.batch_size * self.size**2 > MAX_BATCH_PIXELS:
            raise ValueError(f"batch_size times size squared is over {MAX_BATCH_PIXELS:,}")
        return self


class AligningRegressorSettings(PixelRegressorSettings, AlignmentSettings):
    domain_weight: float = Field(0.1, ge=0, description="Weight of the loss between domains.")


class CoralRegressorSettings(AligningRegressorSettings):
    domain_weight: float = Field(1.0, ge=0, description="Weight of the loss between domains.")


class HafnRegressorSettings(AligningRegressorSettings, RadiusSettings):
    domain_weight: float = Field(0.005, ge=0, description="Weight of the loss between domains.")


class AddaRegressorSettings(PixelRegressorSettings, PixelAddaSettings):
    ADAPTABLE = PixelAddaSettings.ADAPTABLE


class PaperRegressorSettings(RegressSettings, LabelledVaeSettings, PaperSettings):
    ADAPTABLE = PaperSettings.ADAPTABLE

    batch_size: int = Field(32, ge=1, le=4096)


class TokenRegressorSettings(RoleSettings, RegressSettings):
    steps: int = Field(6000, ge=1, le=10_000_000, description="Optimiser steps on the source.")
