"""This gives a frozen backbone's features, cached by image content."""

import hashlib
from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from PIL import Image
from pydantic import BaseModel
from torch import Tensor
from torch.nn import functional as F

from l3.data.inputs import Inputs
from l3.nets import pretrained
from l3.nets.encoders import BackboneReading
from l3.nets.features import cached_records, in_batches
from l3.workspace import Workspace

LARGEST_GRID = 16
FEATURES_VERSION = 1
"""Raise this whenever the same backbone would give different features."""


class Backbone(BaseModel, frozen=True):
    """This identifies a backbone. Its weights are not in a checkpoint, and load on a cache miss."""

    name: str
    revision: str
    input_size: int
    width: int
    patch_width: int
    grid: int
    reading: BackboneReading | None = None
    """None means the plain reading. See `Pretrained.reading`."""

    @classmethod
    def fetch(cls, name: str) -> Self:
        """Pin the hub's newest revision, with the preprocessing and pooling that it comes with."""
        model = pretrained.load(name, None, torch.device("cpu"))
        pooled, patches = model.encode(torch.zeros(1, 3, model.input_size, model.input_size))
        return cls(
            name=name,
            revision=model.revision,
            input_size=model.input_size,
            width=pooled.shape[1],
            patch_width=patches.shape[1],
            grid=min(patches.shape[-1], LARGEST_GRID),
            reading=model.reading,
        )

    def load(self, device: torch.device) -> pretrained.Pretrained:
        return pretrained.load(self.name, self.revision, device, self.reading)

    def features(self, inputs: Inputs, workspace: Workspace) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each image's (width,) global and (grid², patch_width) patch features, on the CPU.

        They are float16, as the cache holds them, so that a hit and a miss give the same result.
        """
        for values in self._values(inputs, workspace, self.width + self.grid**2 * self.patch_width):
            yield values[: self.width].clone(), values[self.width :].view(-1, self.patch_width)

    def pooled(self, inputs: Inputs, workspace: Workspace) -> Iterator[Tensor]:
        """Yield only each image's global feature."""
        return self._values(inputs, workspace, self.width)

    def _values(self, inputs: Inputs, workspace: Workspace, count: int) -> Iterator[Tensor]:
        """Yield the first `count` values of each image's cache record."""

        def records(images: Iterator[Image.Image]) -> Iterator[bytes]:
            size, device = (self.input_size, self.input_size), workspace.device
            resized = (np.array(image.resize(size, Image.Resampling.BICUBIC)) for image in images)
            for batch in in_batches(list(map(torch.from_numpy, resized)), device):
                rows = self.encode(self.load(device), batch)
                yield from (row.numpy().tobytes() for row in rows.cpu())

        size = count * torch.float16.itemsize
        for record in cached_records(self._key, inputs, workspace, records, size):
            yield torch.frombuffer(record, dtype=torch.float16)

    def encode(self, model: pretrained.Pretrained, frames: Tensor) -> Tensor:
        """Return a float16 cache record for each uint8 frame: global, then patch features."""
        pooled, patches = model.encode(model.normalised(frames))
        if patches.shape[-1] != self.grid:
            patches = F.adaptive_avg_pool2d(patches, self.grid)
        return torch.cat([pooled, patches.permute(0, 2, 3, 1).flatten(1)], dim=1).half()

    def _key(self) -> str:
        identity = f"{FEATURES_VERSION} {self.model_dump_json(exclude_none=True)}"
        return hashlib.sha256(identity.encode()).hexdigest()[:24]
