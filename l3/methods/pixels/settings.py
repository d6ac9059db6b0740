"""These are the settings of the methods that read pixels."""

from pydantic import Field

from l3.methods.settings import (
    AdaptationSettings,
    AdaptLearningRate,
    AdaptSteps,
    BatchSize,
    Steps,
    Training,
)


class PixelSettings(Training):
    steps: Steps = 1600
    batch_size: BatchSize = Field(16, description="The number of pairs, or images, in each step.")


class PixelAddaSettings(PixelSettings, AdaptationSettings):
    ADAPTABLE = frozenset({"adapt_steps", "adapt_learning_rate", "batch_size"})

    adapt_steps: AdaptSteps = 1000
    adapt_learning_rate: AdaptLearningRate = 5e-5
