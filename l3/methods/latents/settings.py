"""These are the settings of a VAE's latents."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field

from l3.methods.settings import (
    DecoderSettings,
)

Latents = Annotated[int, Field(ge=3, le=256, description="The number of latent dimensions.")]
Beta = Annotated[float, Field(ge=0, description="The weight of the KL term in the loss.")]


class AdaGvaeSettings(DecoderSettings):
    PAIRED: ClassVar[bool] = True
    """If false, the latents learn from single images, and not from pairs."""

    latents: Latents = 10
    beta: Beta = 1.0
    appearance: tuple[str, ...] = Field(
        ("colour", "color", "background"),
        description="The factors that masks do not show. They are also scored as a group.",
    )

    def label_options(self, source: Mapping[str, list[str]] | None) -> dict[str, Any]:
        return {"learnt": source or ()}


class LabelledVaeSettings(DecoderSettings):
    label_weight: float = Field(
        1000.0, gt=0, description="The weight of the loss that ties latents to their labels."
    )
