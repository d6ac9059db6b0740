"""These are the settings of the methods of disentanglement."""

from pydantic import Field

from l3.methods.latents.settings import AdaGvaeSettings
from l3.methods.paper.settings import PaperSettings
from l3.methods.pixels.settings import PixelAddaSettings, PixelSettings


class PixelVaeSettings(PixelSettings, AdaGvaeSettings):
    pass


class BetaVaeSettings(PixelVaeSettings):
    PAIRED = False

    batch_size: int = Field(32, ge=1, le=4096)
    beta: float = Field(4.0, ge=0, description="Weight of the KL term.")


class VaeDannSettings(PixelVaeSettings):
    domain_weight: float = Field(30.0, ge=0, description="Weight of the discriminator's loss.")


class VaeAddaSettings(PixelAddaSettings, AdaGvaeSettings):
    pass


class PaperVaeSettings(AdaGvaeSettings, PaperSettings):
    batch_size: int = Field(16, ge=1, le=4096, description="Pairs in a step, or target images.")
