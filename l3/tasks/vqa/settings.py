"""These are the settings of the methods that answer questions."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, model_validator

from l3.core.settings import MaskSettings
from l3.methods.paper.settings import PaperSettings
from l3.methods.settings import (
    AdaptLearningRate,
    AdaptSteps,
    BackboneSettings,
    BatchSize,
    LearningRate,
    Steps,
)


class AnswererSettings(BackboneSettings):
    steps: Steps = 2500
    batch_size: BatchSize = Field(32, description="The number of questions in each step.")
    learning_rate: LearningRate = 2e-3
    size: Literal["tiny", "small"] = Field(
        "tiny", description="The size of the network. `small` is the published MCAN."
    )
    counting_only: bool = Field(
        False, description="Whether to learn and score only the counting questions."
    )

    @model_validator(mode="before")
    @classmethod
    def _published_schedule(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Give the published size its own defaults, since it needs a lower learning rate."""
        small = given.get("size") == "small"
        return {"learning_rate": 1e-4, "batch_size": 64, **given} if small else given

    def label_options(self, source: Mapping[str, list[str]] | None) -> dict[str, Any]:
        return {"counting_only": self.counting_only}


class MaskAnswererSettings(AnswererSettings, MaskSettings):
    DISTILS = False

    max_masks: int = Field(48, ge=1, le=256, description="The most masks kept for an image.")


class TokenAnswererSettings(MaskAnswererSettings):
    learning_rate: LearningRate = 3e-3


class PaperAnswererSettings(MaskAnswererSettings, PaperSettings):
    ADAPTABLE = PaperSettings.ADAPTABLE

    adapt_steps: AdaptSteps = 200
    adapt_learning_rate: AdaptLearningRate = 1e-4
