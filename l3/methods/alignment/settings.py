"""These are the settings of the losses that align two domains."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from l3.methods.settings import (
    Training,
)

LossName = Literal["ddc", "dan", "coral", "hafn", "dann"]
DomainWeight = Annotated[
    float, Field(ge=0, description="The weight of the loss that aligns the two domains.")
]


class AlignmentSettings(Training):
    LOSS: ClassVar[LossName]
    """Each method's own settings class names its loss, so one model class serves them all."""

    domain_weight: DomainWeight = 1.0


class RadiusSettings(AlignmentSettings):
    LOSS = "hafn"

    radius: float = Field(18.0, gt=0, description="The norm that embeddings are drawn to.")
