"""These are the settings of the methods of causal discovery."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from l3.methods.latents.settings import LabelledVaeSettings
from l3.methods.paper.settings import PaperSettings
from l3.methods.pixels.settings import PixelSettings
from l3.methods.roles.settings import RoleSettings
from l3.methods.settings import (
    BatchSize,
    Steps,
)

Discovery = Annotated[
    Literal["deci", "search"],
    Field(
        description="How the graph is found: by DECI, or by a minimum description length search."
    ),
]


class CausalVaeSettings(LabelledVaeSettings):
    discovery: Discovery = "search"
    mechanism_steps: Steps = Field(
        1500, description="The number of steps that fit each factor to its causes."
    )

    def label_options(self, source: Mapping[str, list[str]] | None) -> dict[str, Any]:
        return {"learnt": source or ()}


class PixelCausalVaeSettings(PixelSettings, CausalVaeSettings):
    batch_size: BatchSize = 32


class PaperCausalVaeSettings(CausalVaeSettings, PaperSettings):
    discovery: Discovery = "deci"
    batch_size: BatchSize = 32


class TokenCausalVaeSettings(RoleSettings, CausalVaeSettings):
    """These are the settings of the method `l3`."""
