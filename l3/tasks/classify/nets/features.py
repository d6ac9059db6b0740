"""These give a dataset's unit-length features for training, from a frozen or tuned backbone."""

from collections.abc import Iterator
from typing import Protocol

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from l3.data.inputs import Inputs
from l3.methods.rows import RowTable, frames
from l3.nets.precision import fast_precision
from l3.nets.pretrained import Pretrained
from l3.nets.transfer import take
from l3.workspace import Workspace

GPU_BATCH = 64
LEAST_CROP = 0.7
"""A training crop keeps at least this share. It is never mirrored, which can change a class."""


class FeatureSource(Protocol):
    def __len__(self) -> int: ...

    def batch(self, indices: Tensor) -> Tensor:
        """Return the features of these images, to train on."""

    def all_features(self) -> Tensor:
        """Return every image's features, as prediction would compute them now."""


class FrozenFeatures:
    """These features were computed once, by a backbone that does not learn."""

    def __init__(self, features: Tensor) -> None:
        self._features = features

    def __len__(self) -> int:
        return len(self._features)

    def batch(self, indices: Tensor) -> Tensor:
        return take(self._features, indices)

    def all_features(self) -> Tensor:
        return self._features


class FineTunedFeatures:
    """These features come from random crops in each step, so that the backbone can learn."""

    def __init__(self, backbone: Pretrained, inputs: Inputs, workspace: Workspace) -> None:
        from torchvision.transforms import v2  # It takes a second to import.

        self._backbone, self._workspace = backbone, workspace
        resized = frames(inputs, backbone.input_size, workspace, Image.Resampling.BICUBIC)
        rows = ((frame,) for frame in resized)
        self._frames = RowTable(rows, len(inputs), workspace)
        self._crop = v2.RandomResizedCrop(backbone.input_size, scale=(LEAST_CROP, 1))

    def __len__(self) -> int:
        return len(self._frames.columns[0])

    def batch(self, indices: Tensor) -> Tensor:
        pixels = self._backbone.normalised(*self._frames[indices])
        with fast_precision(self._workspace.device):
            pooled, _ = self._backbone.encode.train()(torch.stack([*map(self._crop, pixels)]))
        return F.normalize(pooled.float())

    def all_features(self) -> Tensor:
        return F.normalize(torch.cat(list(self._pooled())))

    @torch.no_grad()
    def _pooled(self) -> Iterator[Tensor]:
        encoder, on_cpu = self._backbone.encode.eval(), self._workspace.device.type == "cpu"
        for indices in torch.arange(len(self)).split(1 if on_cpu else GPU_BATCH):
            self._workspace.progress("Backbone features", int(indices[-1]) + 1, len(self))
            yield encoder(self._backbone.normalised(*self._frames[indices]))[0]
