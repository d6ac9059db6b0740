"""A segmenter's identity, and the report of a mask extraction. This does not import torch."""

import hashlib
import math
from typing import Literal

from pydantic import BaseModel

IMAGES_IN_A_PART = 2000
MAX_PARTS = 64


class Audit(BaseModel):
    """How well a distilled student agrees with SAM on images that it was not trained on."""

    agreement: float
    required: float
    taught_on: int
    audited_on: int

    @property
    def passed(self) -> bool:
        return self.agreement >= self.required


class SegmenterSpec(BaseModel):
    """Everything that determines which masks an image gets."""

    preset: Literal["fast", "reference", "distilled", "own"]
    max_masks: int
    model: str | None = None
    revision: str | None = None
    """The hub commit of SAM's weights, the SHA-256 of the user's, or a plug-in's version."""
    weights_path: str | None = None
    student: str | None = None
    """The SHA-256 of a distilled student's weights."""
    audit: Audit | None = None
    """The audit of the last attempt to distil, whether or not it passed."""
    version: int = 1
    """Increase this whenever a change makes the same settings give different masks."""

    @property
    def teacher(self) -> "SegmenterSpec":
        """The SAM segmenter that this student was distilled from."""
        return self.model_copy(update={"preset": "fast", "student": None, "audit": None})

    @property
    def key(self) -> str:
        """The name under which this segmenter's masks are cached."""
        identity = self.model_dump_json(exclude={"weights_path", "audit"})
        return hashlib.sha256(identity.encode()).hexdigest()[:24]


class MaskReport(BaseModel):
    segmenter: SegmenterSpec
    images: int
    computed: int
    """How many of the images were not yet cached."""


def worthwhile_parts(images: int) -> int:
    """Return how many jobs to split an extraction into, so that each is worth a model load."""
    return min(math.ceil(images / IMAGES_IN_A_PART), MAX_PARTS)
