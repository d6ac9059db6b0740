"""These are the settings that `l3-paper` has in every task."""

from typing import Literal

from pydantic import Field

from l3.core.settings import MaskSettings
from l3.methods.settings import DecoderSettings


class PaperSettings(DecoderSettings, MaskSettings):
    ADAPTABLE = MaskSettings.ADAPTABLE | {
        "adapt_steps",
        "adapt_learning_rate",
        "batch_size",
        "align",
    }

    msf: bool = Field(True, description="Whether masks attend to each other.")
    fusion: Literal["mmcf", "reversed", "concatenated", "masks-only"] = "mmcf"
    align: bool = Field(True, description="Without it, Leverage only reconstructs.")
    adapt_steps: int = Field(500, ge=1, le=10_000_000, description="Optimiser steps on the target.")
    adapt_learning_rate: float = Field(5e-4, gt=0, le=1)
