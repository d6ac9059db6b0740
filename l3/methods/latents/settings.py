"""These are the settings of a VAE's latents."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field

from l3.methods.settings import DecoderSettings


class AdaGvaeSettings(DecoderSettings):
    PAIRED: ClassVar[bool] = True
    """If false, the latents learn from single images, and not from pairs."""

    latents: int = Field(10, ge=3, le=256, description="Latent dimensions.")
    beta: float = Field(1.0, ge=0, description="Weight of the KL term.")
    appearance: tuple[str, ...] = Field(
        ("colour", "color", "background"),
        description="The factors that masks do not show. They are also scored as a group.",
    )

    def label_options(self, source: Mapping[str, list[str]] | None) -> dict[str, Any]:
        return {"learnt": source or ()}


class LabelledVaeSettings(DecoderSettings):
    label_weight: float = Field(1000.0, gt=0, description="How hard latents follow their labels.")
