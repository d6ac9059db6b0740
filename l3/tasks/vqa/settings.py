"""These are the settings of the methods that answer questions."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, model_validator

from l3.core.settings import MaskSettings
from l3.methods.paper.settings import PaperSettings
from l3.methods.settings import BackboneSettings


class AnswererSettings(BackboneSettings):
    steps: int = Field(2500, ge=1, le=10_000_000, description="Optimiser steps on the source.")
    batch_size: int = Field(32, ge=1, le=4096, description="Questions in a step.")
    learning_rate: float = Field(2e-3, gt=0, le=1)
    size: Literal["tiny", "small"] = Field("tiny", description="`small` is the published MCAN.")
    counting_only: bool = Field(False, description="Learn and score only counting questions.")

    @model_validator(mode="before")
    @classmethod
    def _published_schedule(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Twelve layers do not train at the tiny model's rate."""
        small = given.get("size") == "small"
        return {"learning_rate": 1e-4, "batch_size": 64, **given} if small else given

    def label_options(self, source: Mapping[str, list[str]] | None) -> dict[str, Any]:
        return {"counting_only": self.counting_only}


class MaskAnswererSettings(AnswererSettings, MaskSettings):
    DISTILS = False

    max_masks: int = Field(48, ge=1, le=256, description="The most masks kept for an image.")


class TokenAnswererSettings(MaskAnswererSettings):
    learning_rate: float = Field(3e-3, gt=0, le=1)


class PaperAnswererSettings(MaskAnswererSettings, PaperSettings):
    ADAPTABLE = PaperSettings.ADAPTABLE

    adapt_steps: int = Field(200, ge=1, le=10_000_000, description="Optimiser steps on the target.")
    adapt_learning_rate: float = Field(1e-4, gt=0, le=1)
