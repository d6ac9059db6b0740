"""How an image is resized and cropped to a network's input size. This does not import torch."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

Side = Annotated[int, Field(ge=1, le=4096)]
Interpolation = Literal["bilinear", "bicubic"]


class Framing(BaseModel, frozen=True, extra="forbid"):
    """A resize, optionally followed by a centre crop. The result is called the frame."""

    size: tuple[Side, Side]
    """The frame's height and width."""
    resize: Side | tuple[Side, Side] | None = None
    """The shorter side, or the height and width, before the centre crop. None means no crop."""
    interpolation: Interpolation
    like: Literal["pillow", "transformers"] = "pillow"
    """The library to imitate. They round differently when resizing and finding the centre."""

    @classmethod
    def whole(cls, side: int, interpolation: Interpolation) -> Self:
        return cls(size=(side, side), interpolation=interpolation)

    @model_validator(mode="after")
    def _crop_fits_in_resize(self) -> Self:
        least = (self.resize,) * 2 if isinstance(self.resize, int) else self.resize or self.size
        if least[0] < self.size[0] or least[1] < self.size[1]:
            raise ValueError(f"a frame of {self.size} cannot be cut from a resize to {self.resize}")
        return self

    def resized(self, height: int, width: int) -> tuple[int, int]:
        if not isinstance(self.resize, int):
            return self.resize or self.size
        shorter = min(height, width)
        return self.resize * height // shorter, self.resize * width // shorter

    def corner(self, height: int, width: int) -> tuple[int, int]:
        """Return the top and left of the crop in a resized image of this height and width."""
        nearest = round if self.like == "pillow" else int
        return nearest((height - self.size[0]) / 2), nearest((width - self.size[1]) / 2)

    def __str__(self) -> str:
        frame = "{1}x{0}".format(*self.size)
        if self.resize is None:
            return f"resized whole to {frame} ({self.interpolation})"
        first = (
            f"a shorter side of {self.resize}"
            if isinstance(self.resize, int)
            else "{1}x{0}".format(*self.resize)
        )
        return f"resized to {first} ({self.interpolation}), and CROPPED to the central {frame}"
