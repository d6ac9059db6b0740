"""A segmenter is built for a device, and then gives (masks, height, width) for an image."""

from collections.abc import Callable

import numpy as np
from PIL import Image


def build(device: object) -> Callable[[Image.Image], np.ndarray]:
    def masks_of(image: Image.Image) -> np.ndarray:
        pixels = np.asarray(image, np.float32)
        stands_out = np.abs(pixels - np.median(pixels, axis=(0, 1))).max(axis=2) > 40
        return np.stack([stands_out, ~stands_out])

    return masks_of
