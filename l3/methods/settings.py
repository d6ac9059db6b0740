"""Each method's settings. Free of torch."""

from pydantic import Field

from l3.core.settings import Settings


class Training(Settings):
    steps: int = Field(3000, ge=1, le=10_000_000, description="Optimiser steps on the source.")
    batch_size: int = Field(64, ge=1, le=4096)
    learning_rate: float = Field(1e-3, gt=0, le=1)


class DecoderSettings(Training):
    keep_decoder: bool = Field(
        False, description="Whether the checkpoint keeps its decoder, which can draw source images."
    )


class BackboneSettings(Training):
    backbone: str = Field("facebook/dinov2-small", description="A pretrained model on the hub.")
