"""The `fast` preset runs SAM on a small canvas with few prompts, and filters at low resolution."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from l3.data.masks import Masks
from l3.masks.sam.logits import distinct, masks_from_logits
from l3.masks.sam.promptable import Promptable, normalise
from l3.masks.sam.prompts import PromptPlanner

MIN_SIDE = 224
MAGNIFICATION = 3.5
"""SAM needs an object to span about 20 pixels, so tiny frames are enlarged."""
ROUNDS = 3
MIN_QUALITY = 0.4
MIN_STABILITY = 0.5
"""Both limits are far below the reference's 0.88 and 0.95, which drop most floors and walls."""
PIXELS_PER_PROMPT = 28
"""A round has at most one prompt for this many pixels of the canvas's longer side."""


@dataclass(frozen=True)
class Canvas:
    """A canvas is an image as resized for a segmenter."""

    pixels: Tensor
    """The pixels are (3, H, W) uint8."""
    grid: tuple[int, int]
    """The masks are returned with this height and width."""


class FastSegmenter:
    def __init__(self, sam: Promptable, max_masks: int, device: torch.device) -> None:
        self._sam, self._max_masks, self._device = sam, max_masks, device
        # Both sizes fill Hiera's 14-token windows exactly.
        self._max_side = 448 if max_masks <= 32 else 672
        self._prompts = max(4, max_masks // 4)
        # On a CPU a batch is no faster, and it would round each image differently.
        self.batch_size = 16 if device.type == "cuda" else 1
        self.thread_safe = sam.thread_safe

    def prepare(self, image: Image.Image) -> Canvas:
        longest = max(image.size)
        scale = np.clip(MAGNIFICATION * longest, MIN_SIDE, self._max_side) / longest
        width, height = (32 * max(1, round(side * scale / 32)) for side in image.size)
        resized = image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
        grid = (image.height, image.width) if scale >= 1 else (height, width)
        return Canvas(torch.from_numpy(np.array(resized)).permute(2, 0, 1), grid)

    @torch.inference_mode()
    def segment(self, canvases: Sequence[Canvas]) -> list[Masks]:
        by_shape = defaultdict(list)
        for index, canvas in enumerate(canvases):
            by_shape[canvas.pixels.shape].append(index)
        masks = {}
        for indices in by_shape.values():
            images = torch.stack([canvases[index].pixels for index in indices])
            logits, scores = self._propose(images.to(self._device) / 255)
            for place, index in enumerate(indices):
                kept = distinct(logits[place], scores[place], self._max_masks)
                masks[index] = masks_from_logits(kept, canvases[index].grid)
        return [masks[index] for index in range(len(canvases))]

    def _propose(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return (B, N, h, w) logits and (B, N) scores, which are 0 for masks not worth keeping."""
        features = self._sam.encode(normalise(images))
        planner = PromptPlanner(images)
        count = min(self._prompts, max(images.shape[2:]) // PIXELS_PER_PROMPT)
        all_logits, all_scores = [], []
        for _ in range(ROUNDS):
            logits, quality = self._sam.decode(features, planner.place(count))
            stability = (logits > 1).sum((2, 3)) / (logits > -1).sum((2, 3)).clamp_min(1)
            trusted = (quality >= MIN_QUALITY) & (stability >= MIN_STABILITY)
            planner.paint(logits, trusted)
            all_logits.append(logits)
            all_scores.append(quality * stability * trusted)
        return torch.cat(all_logits, dim=1), torch.cat(all_scores, dim=1)
