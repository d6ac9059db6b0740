"""These are the settings of the methods that read pixels."""

from pydantic import Field

from l3.methods.settings import Training


class PixelSettings(Training):
    steps: int = Field(1600, ge=1, le=10_000_000, description="Optimiser steps on the source.")
    batch_size: int = Field(16, ge=1, le=4096, description="Pairs in a step, or images.")


class PixelAddaSettings(PixelSettings):
    ADAPTABLE = frozenset({"adapt_steps", "adapt_learning_rate", "batch_size"})

    adapt_steps: int = Field(
        1000, ge=1, le=10_000_000, description="Optimiser steps on the target."
    )
    adapt_learning_rate: float = Field(5e-5, gt=0, le=1)
