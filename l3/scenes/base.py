"""The interface between a kind of scene and the dataset writer."""

from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

Levels = NDArray[np.int64]
"""The index of each independent factor's value."""


class Renderer(Protocol):
    SIZES: ClassVar[tuple[int, ...]]
    """The number of values that each independent factor has."""
    LOOKS: ClassVar[tuple[str, ...]]
    EDGES: ClassVar[tuple[tuple[str, str], ...]]
    """The (cause, effect) edges of the causal graph, with the names that `labels` uses."""

    def __init__(self, look: str) -> None: ...

    def labels(self, factors: Levels) -> dict[str, object]:
        """Return a scene's labels, which are the same in every look."""

    def render(
        self, factors: Levels, rng: np.random.Generator
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Return an (H, W, 3) image and its (H, W) ground-truth mask."""
