"""These are the settings of the methods of causal discovery."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from l3.methods.latents.settings import LabelledVaeSettings
from l3.methods.paper.settings import PaperSettings
from l3.methods.pixels.settings import PixelSettings
from l3.methods.roles.settings import RoleSettings


class CausalVaeSettings(LabelledVaeSettings):
    discovery: Literal["deci", "search"] = Field("search", description="How the graph is found.")
    mechanism_steps: int = Field(1500, ge=1, le=10_000_000)

    def label_options(self, source: Mapping[str, list[str]] | None) -> dict[str, Any]:
        return {"learnt": source or ()}


class PixelCausalVaeSettings(PixelSettings, CausalVaeSettings):
    batch_size: int = Field(32, ge=1, le=4096)


class PaperCausalVaeSettings(CausalVaeSettings, PaperSettings):
    discovery: Literal["deci", "search"] = Field("deci", description="How the graph is found.")
    batch_size: int = Field(32, ge=1, le=4096)


class TokenCausalVaeSettings(RoleSettings, CausalVaeSettings):
    pass
