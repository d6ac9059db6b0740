"""How high-bit-depth and multi-page images are read. Checkpoints and datasets both record it."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat

PER_FILE: Literal["per-file"] = "per-file"
PixelRange = tuple[FiniteFloat, FiniteFloat] | Literal["per-file"] | None
Pages = Annotated[tuple[Annotated[int, Field(ge=1)], ...], Field(min_length=1, max_length=3)]


class Pixels(BaseModel, frozen=True):
    """How files with more than 8 bits, or with several pages, become 8-bit RGB images."""

    range: PixelRange = None
    """The values of black and of white. With None, each image gets the range that suits it."""
    pages: Pages | None = None
    """The TIFF pages for red, green and blue, counted from 1. None uses all, if at most three."""

    @property
    def for_new_domain(self) -> "Pixels":
        """The same pages without the range, since another camera has a range of its own."""
        return Pixels(pages=self.pages)


OWN_PIXELS = Pixels()
FORMAT_1_PIXELS = Pixels(range=PER_FILE, pages=(1,))
"""The default for indexes and checkpoints that do not record how their images were read."""
