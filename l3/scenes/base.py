"""What a kind of scene gives the writer."""

from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

Levels = NDArray[np.int64]
"""A place among its values for each factor that is set freely."""


class Renderer(Protocol):
    SIZES: ClassVar[tuple[int, ...]]
    """How many values each freely set factor has."""
    LOOKS: ClassVar[tuple[str, ...]]
    EDGES: ClassVar[tuple[tuple[str, str], ...]]
    """Causes with their effects, by the names that `labels` gives."""

    def __init__(self, look: str) -> None: ...

    def labels(self, factors: Levels) -> dict[str, object]:
        """The same in every look."""

    def render(
        self, factors: Levels, rng: np.random.Generator
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """An (H, W, 3) image and its (H, W) true mask."""
