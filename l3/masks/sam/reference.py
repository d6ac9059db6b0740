"""The `reference` preset runs segment-anything's own generator, prompts and thresholds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image
from segment_anything import SamAutomaticMaskGenerator

from l3.data.masks import Masks
from l3.masks.sam.promptable import NATIVE_SIDE


class ReferenceSegmenter:
    batch_size = 1

    def __init__(self, sam: Any, max_masks: int) -> None:
        # Each prompt in a batch is scaled up to 1024 pixels a side, which exhausts a CPU's memory.
        prompts = 64 if sam.device.type == "cuda" else 8
        self._generator = SamAutomaticMaskGenerator(sam, points_per_batch=prompts)
        self._max_masks = max_masks

    def prepare(self, image: Image.Image) -> Image.Image:
        """Shrink the image to the size that SAM reads, or its masks would be made at full size."""
        image = image.copy()
        image.thumbnail((NATIVE_SIDE, NATIVE_SIDE), Image.Resampling.BILINEAR)
        return image

    def segment(self, images: Sequence[Image.Image]) -> list[Masks]:
        return [self._segment(image) for image in images]

    def _segment(self, image: Image.Image) -> Masks:
        found = self._generator.generate(np.array(image))
        found.sort(key=lambda mask: mask["predicted_iou"], reverse=True)
        planes = np.array([mask["segmentation"] for mask in found[: self._max_masks]], bool)
        return Masks.encode(planes.reshape(-1, image.height, image.width))
