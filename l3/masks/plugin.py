"""A plug-in segmenter is another package's function from an image to its masks."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image

from l3.core import plugins
from l3.data.masks import Masks
from l3.errors import InvalidSettings


class PluginSegmenter:
    batch_size = 1

    def __init__(self, name: str, max_masks: int, device: torch.device) -> None:
        if name not in plugins.offered(plugins.SEGMENTERS):
            raise InvalidSettings(f"The segmenter {name!r} is a plug-in. Install its package here.")
        build = plugins.load(plugins.offered(plugins.SEGMENTERS)[name])
        self._masks_of: Callable[[Image.Image], ArrayLike] = build(device)
        self._name, self._max_masks = name, max_masks

    def prepare(self, image: Image.Image) -> Image.Image:
        return image

    def segment(self, prepared: Sequence[Image.Image]) -> list[Masks]:
        return [self._encoded(np.asarray(self._masks_of(image), bool)) for image in prepared]

    def _encoded(self, planes: np.ndarray) -> Masks:
        if not planes.size:
            return Masks(1, 1, ())
        if planes.ndim != 3:
            raise InvalidSettings(
                f"The segmenter {self._name!r} gave the shape {planes.shape}, and not (masks, "
                "height, width)."
            )
        return Masks.encode(planes).largest(self._max_masks)
