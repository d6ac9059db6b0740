"""These are the settings of the methods that read a token for each role."""

from pydantic import Field

from l3.core.settings import MaskSettings
from l3.methods.latents.settings import AdaGvaeSettings
from l3.methods.settings import Training


class RoleSettings(Training, MaskSettings):
    steps: int = Field(4000, ge=1, le=10_000_000, description="Optimiser steps on the source.")
    learning_rate: float = Field(2e-3, gt=0, le=1)
    roles: int = Field(8, ge=1, le=64, description="The most parts that a scene is read as.")


class TokenVaeSettings(RoleSettings, AdaGvaeSettings):
    ADAPTABLE = MaskSettings.ADAPTABLE | {"adapt_steps", "adapt_learning_rate"}

    steps: int = Field(24_000, ge=1, le=10_000_000, description="Optimiser steps on the source.")
    latents: int = Field(12, ge=3, le=256, description="Latent dimensions.")
    beta: float = Field(0.3, ge=0, description="Weight of the KL term.")
    adapt_steps: int = Field(500, ge=0, le=10_000_000, description="The most steps on the target.")
    adapt_learning_rate: float = Field(3e-4, gt=0, le=1)
