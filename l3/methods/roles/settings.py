"""These are the settings of the methods that read a token for each role."""

from pydantic import Field

from l3.core.settings import MaskSettings
from l3.methods.latents.settings import AdaGvaeSettings, Beta, Latents
from l3.methods.settings import (
    MAX_STEPS,
    AdaptLearningRate,
    LearningRate,
    Steps,
    Training,
)


class RoleSettings(Training, MaskSettings):
    steps: Steps = 4000
    learning_rate: LearningRate = 2e-3
    roles: int = Field(
        8, ge=1, le=64, description="The most recurring parts that a scene can have."
    )


class TokenVaeSettings(RoleSettings, AdaGvaeSettings):
    ADAPTABLE = MaskSettings.ADAPTABLE | {"adapt_steps", "adapt_learning_rate"}

    steps: Steps = 24_000
    latents: Latents = 12
    beta: Beta = 0.3
    adapt_steps: int = Field(
        500, ge=0, le=MAX_STEPS, description="The most optimiser steps on the target."
    )
    adapt_learning_rate: AdaptLearningRate = 3e-4
