"""A checkpoint and a dataset both say how their deep images are read."""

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
    """The pages of a TIFF that are red, green and blue, from 1. With None, all of up to three."""

    @property
    def for_new_domain(self) -> "Pixels":
        """Another camera has the same channels, and a range of its own."""
        return Pixels(pages=self.pages)


OWN_PIXELS = Pixels()
FORMAT_1_PIXELS = Pixels(range=PER_FILE, pages=(1,))
"""The reading of indexes and checkpoints that do not state one."""
