"""What identifies a segmenter, and what an extraction reports. Free of torch."""

import hashlib
import math
from typing import Literal

from pydantic import BaseModel

IMAGES_IN_A_PART = 2000
MAX_PARTS = 64


class Audit(BaseModel):
    """A student's agreement with SAM on images that it was not taught on."""

    agreement: float
    required: float
    taught_on: int
    audited_on: int

    @property
    def passed(self) -> bool:
        return self.agreement >= self.required


class SegmenterSpec(BaseModel):
    preset: Literal["fast", "reference", "distilled", "own"]
    max_masks: int
    model: str | None = None
    revision: str | None = None
    """The hub commit of SAM's weights, the SHA-256 of the user's, or a plug-in's version."""
    weights_path: str | None = None
    student: str | None = None
    """SHA-256 of a distilled student's weights."""
    audit: Audit | None = None
    """The last attempt to distil, passed or not."""
    version: int = 1
    """Raised whenever the same settings would give other masks."""

    @property
    def teacher(self) -> "SegmenterSpec":
        """The SAM behind a distilled student."""
        return self.model_copy(update={"preset": "fast", "student": None, "audit": None})

    @property
    def key(self) -> str:
        """Names this segmenter's masks in the cache."""
        identity = self.model_dump_json(exclude={"weights_path", "audit"})
        return hashlib.sha256(identity.encode()).hexdigest()[:24]


class MaskReport(BaseModel):
    segmenter: SegmenterSpec
    images: int
    computed: int
    """How many of the images were not yet cached."""


def worthwhile_parts(images: int) -> int:
    """Into how many jobs to split an extraction: each must repay loading its model."""
    return min(math.ceil(images / IMAGES_IN_A_PART), MAX_PARTS)
