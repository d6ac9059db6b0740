"""These are the settings of the methods of disentanglement."""

from pydantic import Field

from l3.methods.alignment.settings import AlignmentSettings, DomainWeight
from l3.methods.latents.settings import AdaGvaeSettings, Beta
from l3.methods.paper.settings import PaperSettings
from l3.methods.pixels.settings import PixelAddaSettings, PixelSettings
from l3.methods.settings import (
    BatchSize,
)


class PixelVaeSettings(PixelSettings, AdaGvaeSettings):
    """These are the settings of `source-only`, and the base of the other VAEs on pixels."""


class BetaVaeSettings(PixelVaeSettings):
    PAIRED = False

    batch_size: BatchSize = 32
    beta: Beta = 4.0


class VaeDannSettings(PixelVaeSettings, AlignmentSettings):
    LOSS = "dann"

    domain_weight: DomainWeight = 30.0


class VaeAddaSettings(PixelAddaSettings, AdaGvaeSettings):
    """These are the settings of `adda`."""


class PaperVaeSettings(AdaGvaeSettings, PaperSettings):
    batch_size: BatchSize = Field(
        16, description="The number of source pairs, or target images, in each step."
    )
