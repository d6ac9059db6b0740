"""This is the interface that the `fast` preset needs from a SAM."""

from typing import Protocol

import torch
from torch import Tensor

NATIVE_SIDE = 1024
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


class Promptable(Protocol):
    """This SAM takes a small image as the top left corner of its 1024-pixel canvas.

    Stretching its position embeddings over the small image, as is usual, loses small objects,
    because SAM has learned their scale. Cropping the embeddings keeps the scale, at a twentieth of
    the pixels.
    """

    thread_safe: bool

    def encode(self, pixels: Tensor) -> list[Tensor]:
        """Return features of (B, 3, H, W) normalised images, whose sides are multiples of 32."""

    def decode(self, features: list[Tensor], points: Tensor) -> tuple[Tensor, Tensor]:
        """Map (B, P, 2) x, y prompts to (B, 3P, H/4, W/4) logits and (B, 3P) predicted IoU."""


def normalise(images: Tensor) -> Tensor:
    """Normalise (B, 3, H, W) pixels in [0, 1], as both generations of SAM expect."""
    mean, std = (torch.tensor(v, device=images.device)[:, None, None] for v in (MEAN, STD))
    return (images - mean) / std
