"""These are the settings that `l3-paper` has in every task."""

from typing import Literal

from pydantic import Field

from l3.core.settings import MaskSettings
from l3.methods.settings import (
    AdaptationSettings,
    DecoderSettings,
)


class PaperSettings(DecoderSettings, AdaptationSettings, MaskSettings):
    ADAPTABLE = MaskSettings.ADAPTABLE | {
        "adapt_steps",
        "adapt_learning_rate",
        "batch_size",
        "align",
    }

    msf: bool = Field(True, description="Whether an image's masks attend to each other (MSF).")
    fusion: Literal["mmcf", "reversed", "concatenated", "masks-only"] = Field(
        "mmcf",
        description="How masks and appearance are fused. `mmcf` is the paper's attention, and the "
        "others are its ablations.",
    )
    align: bool = Field(
        True,
        description="Whether adaptation aligns visual features with the masks. "
        "If false, it only learns to reconstruct the target.",
    )
