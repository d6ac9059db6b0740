"""A frozen backbone's features, cached by image content."""

import hashlib
from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from PIL import Image
from pydantic import BaseModel
from torch import Tensor
from torch.nn import functional as F

from l3.cache import ContentCache
from l3.methods.base import Inputs
from l3.nets import pretrained
from l3.workspace import Workspace

CHUNK = 32
LARGEST_GRID = 16
FEATURES_VERSION = 1
"""Raised whenever the same backbone would give other features."""


class Backbone(BaseModel, frozen=True):
    """Names a backbone. Its weights are no part of a checkpoint, and load on a cache miss."""

    name: str
    revision: str
    input_size: int
    width: int
    patch_width: int
    grid: int

    @classmethod
    def fetch(cls, name: str) -> Self:
        """Pin the hub's newest revision."""
        model = pretrained.load(name, None, torch.device("cpu"))
        pooled, patches = model.encode(torch.zeros(1, 3, model.input_size, model.input_size))
        return cls(
            name=name,
            revision=model.revision,
            input_size=model.input_size,
            width=pooled.shape[1],
            patch_width=patches.shape[1],
            grid=min(patches.shape[-1], LARGEST_GRID),
        )

    def features(self, inputs: Inputs, workspace: Workspace) -> Iterator[tuple[Tensor, Tensor]]:
        """Each image's (width,) global and (grid², patch_width) patch features, on the CPU.

        They are float16, as the cache holds them, so that a hit and a miss give the same result.
        """
        for values in self._values(inputs, workspace, self.width + self.grid**2 * self.patch_width):
            yield values[: self.width].clone(), values[self.width :].view(-1, self.patch_width)

    def pooled(self, inputs: Inputs, workspace: Workspace) -> Iterator[Tensor]:
        """The global features alone."""
        return self._values(inputs, workspace, self.width)

    def _values(self, inputs: Inputs, workspace: Workspace, count: int) -> Iterator[Tensor]:
        """The first `count` of each image's record."""
        size = count * torch.float16.itemsize
        cache = ContentCache(workspace.cache / "features" / self._key) if workspace.cache else None
        for start in range(0, len(inputs), CHUNK):
            digests = inputs.digests[start : start + CHUNK]
            absent = {
                digest: start + offset
                for offset, digest in enumerate(digests)
                if cache is None or digest not in cache
            }
            images = (inputs.image(index) for index in absent.values())
            computed = dict(zip(absent, self._records(images, workspace.device), strict=True))
            if cache is not None:
                cache.update(computed.items())
            workspace.progress("Backbone features", start + len(digests), len(inputs))
            for digest in digests:
                record = computed[digest][:size] if cache is None else cache.start_of(digest, size)
                yield torch.frombuffer(bytearray(record), dtype=torch.float16)

    @property
    def _key(self) -> str:
        identity = f"{FEATURES_VERSION} {self.model_dump_json()}"
        return hashlib.sha256(identity.encode()).hexdigest()[:24]

    def _records(self, images: Iterator[Image.Image], device: torch.device) -> list[bytes]:
        size = (self.input_size, self.input_size)
        frames = [np.asarray(image.resize(size, Image.Resampling.BICUBIC)) for image in images]
        if not frames:
            return []
        model = pretrained.load(self.name, self.revision, device)
        records = []
        # A CPU gains nothing from batches, and without them no image's rounding depends on another.
        for batch in torch.from_numpy(np.stack(frames)).split(1 if device.type == "cpu" else CHUNK):
            pooled, patches = model.encode(model.normalised(batch.to(device)))
            patches = F.adaptive_avg_pool2d(patches, self.grid).permute(0, 2, 3, 1)
            rows = torch.cat([pooled, patches.flatten(1)], dim=1).half().cpu()
            records += [row.numpy().tobytes() for row in rows]
        return records
