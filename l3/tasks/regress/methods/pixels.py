"""This is a small network on pixels, which `source-only` trains and `adda` adapts."""

from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l3.core.framing import Framing
from l3.data.inputs import Inputs
from l3.methods.base import Portable
from l3.methods.pixels import conv
from l3.methods.pixels.training import FEATURES, PixelModel
from l3.nets.perceptron import perceptron
from l3.nets.precision import fast_precision
from l3.nets.transfer import take
from l3.tasks.regress.settings import (
    PixelRegressorSettings,
)
from l3.workspace import Workspace

S = TypeVar("S", bound=PixelRegressorSettings)


class PixelRegressor(PixelModel[S]):
    def __init__(self, settings: S, width: int, built_with: dict[str, Any] | None) -> None:
        super().__init__(settings, width, built_with)
        self.input_size = settings.size
        values = conv.MAP_VALUES * settings.size**2 // conv.IMAGE_SIZE**2
        self.features = nn.Sequential(
            conv.ImageEncoder(), nn.Flatten(), nn.Linear(values, FEATURES), nn.BatchNorm1d(FEATURES)
        )
        self.head = nn.Sequential(nn.ReLU(), *perceptron(FEATURES, FEATURES, width))

    def fit(self, source: Inputs, supervision: Tensor, workspace: Workspace) -> None:
        table, wanted = self.table(source, workspace), supervision.to(workspace.device)

        def loss(batch: Tensor) -> Tensor:
            return self.error(self.embed(*table[batch]), take(wanted, batch))

        self.train_on(loss, len(source), workspace)

    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        return self.each_image(nn.Sequential(self.features, self.head), inputs, workspace)

    def portable(self) -> Portable:
        framing = Framing.whole(self.input_size, "bilinear")
        return framing, [lambda frames: self.head(self.features(conv.unit_pixels(frames)))]

    def embed(self, frames: Tensor) -> Tensor:
        """Return the features of frames for training, with augmentation and at lower precision."""
        pixels = conv.unit_pixels(frames)
        pixels = _recoloured(pixels) if self.settings.recolour else pixels
        with fast_precision(frames.device):
            return self.features(pixels).float()

    def error(self, embedded: Tensor, wanted: Tensor) -> Tensor:
        return F.smooth_l1_loss(self.head(embedded), wanted, beta=0.02)


def _recoloured(pixels: Tensor) -> Tensor:
    """Give each frame a random brightness curve, channel mix and noise."""

    def random(*shape: int) -> Tensor:
        return torch.randn(len(pixels), *shape, device=pixels.device)

    curved = pixels + 0.25 * random(1, 1, 1) * torch.sin(6 * pixels + 3 * random(1, 1, 1))
    mix = torch.eye(3, device=pixels.device) * (1 + 0.25 * random(1, 1)) + 0.15 * random(3, 3)
    mixed = (curved.permute(0, 2, 3, 1) @ mix[:, None]).permute(0, 3, 1, 2) + 0.1 * random(3, 1, 1)
    return mixed + 0.02 * random(1, 1, 1) * torch.randn_like(mixed)
