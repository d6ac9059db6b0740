"""`Inputs` is all that a model may see of a dataset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from l3.data.formats.regions import Regions
from l3.data.images import reduced
from l3.data.masks import Masks

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Inputs:
    """Images and their masks, read on demand. There are no labels and no file names here."""

    digests: Sequence[str]
    """Each image's SHA-256, which keys cached features."""
    image: Callable[[int], Image.Image]
    """The upright RGB image at an index, at its own size."""
    masks: Callable[[int], Masks]
    """At most `max_masks`, largest first. Only for methods whose settings need masks."""
    regions: Callable[[int], Regions] | None = None
    """In place of `image`, for a dataset of precomputed features."""
    questions: Sequence[tuple[int, str]] = ()
    """Each with the index of its image. Adaptation gets none."""
    noise: int = 0
    """The step of diffusion noise that is added to appearance, for a task with that option."""
    class_shares: "Tensor | None" = None
    """How common the user expects each class to be in a target."""
    cache_suffix: str = ""
    """Ends the name of a cache of features, where the same files can be read in several ways."""
    draft: Callable[[int, int], Image.Image] | None = None
    """This is a quicker way to `reduced(image(index), least)`, where the image is still a file."""

    def __len__(self) -> int:
        return len(self.digests)

    def frame(
        self, index: int, side: int, how: Image.Resampling, least: int | None
    ) -> NDArray[np.uint8]:
        """Return a whole image as (side, side, 3). It may first be `reduced` to `least` pixels."""
        if least is None:
            image = self.image(index)
        else:
            image = self.draft(index, least) if self.draft else reduced(self.image(index), least)
        return np.array(image.resize((side, side), how))

    def first(self, count: int) -> Self:
        """A fair sample, since images come in the order of their digests."""
        return replace(self, digests=self.digests[:count])

    def part(self, start: int, stop: int) -> Self:
        """Return the images of a slice, with the questions about them."""
        regions, draft = self.regions, self.draft
        return replace(
            self,
            digests=self.digests[start:stop],
            image=lambda index: self.image(start + index),
            masks=lambda index: self.masks(start + index),
            regions=(lambda index: regions(start + index)) if regions else None,
            draft=(lambda index, least: draft(start + index, least)) if draft else None,
            questions=[(at - start, text) for at, text in self.questions if start <= at < stop],
        )
