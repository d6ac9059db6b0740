"""These are the settings of the losses that align two domains."""

from pydantic import Field

from l3.methods.settings import Training


class AlignmentSettings(Training):
    domain_weight: float = Field(1.0, ge=0, description="Weight of the loss between domains.")


class RadiusSettings(AlignmentSettings):
    radius: float = Field(18.0, gt=0, description="The length that embeddings are drawn to.")
