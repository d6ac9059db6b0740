"""The student is a small network that stands in for SAM on one domain."""

import itertools
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from l3.data.masks import Masks
from l3.errors import InvalidCheckpoint
from l3.masks.sam.fast import Canvas
from l3.masks.sam.logits import distinct, masks_from_logits

WIDTHS = (16, 32, 48, 64, 64)
SIDES = (64, 128)
MAX_GRID = 256
MIN_PRESENCE = 0.3
STATISTICS = 13
GREY_LEVEL = 1 / 255
NOVELTY_MARGIN = 1.5


def _block(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Student(nn.Module):
    """This U-Net has a fixed number of mask slots. It also detects images from other domains."""

    side: Tensor
    usual: Tensor
    whitening: Tensor

    def __init__(self, side: int, slots: int) -> None:
        super().__init__()
        self.register_buffer("side", torch.tensor(side))
        self.register_buffer("usual", torch.zeros(STATISTICS))
        self.register_buffer("whitening", torch.zeros(STATISTICS, STATISTICS))
        pairs = list(itertools.pairwise(WIDTHS))
        self.stem = _block(3, WIDTHS[0])
        self.downs = nn.ModuleList(_block(fine, coarse, 2) for fine, coarse in pairs)
        self.middle = _block(WIDTHS[-1], WIDTHS[-1])
        self.narrowings = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairs)
        self.ups = nn.ModuleList(_block(fine, fine) for fine, _ in pairs)
        self.masks = nn.Conv2d(WIDTHS[0], slots, 1)
        self.presence = nn.Linear(WIDTHS[-1], slots)

    @classmethod
    def rebuild(cls, weights: dict[str, Tensor]) -> Self:
        try:
            if int(weights["side"]) not in SIDES:
                raise KeyError("side")
            student = cls(int(weights["side"]), len(weights["masks.bias"]))
            student.load_state_dict(weights)
        except (KeyError, RuntimeError) as error:
            raise InvalidCheckpoint(f"The distilled segmenter is damaged: {error}") from None
        return student

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Map (B, 3, S, S) pixels in [0, 1] to (B, K, S, S) mask and (B, K) presence logits."""
        skips = [self.stem(images.contiguous(memory_format=torch.channels_last) - 0.5)]
        for down in self.downs:
            skips.append(down(skips[-1]))
        features = self.middle(skips.pop())
        presence = self.presence(features.mean((2, 3)))
        for narrow, up in zip(reversed(self.narrowings), reversed(self.ups), strict=True):
            features = up(skips.pop() + F.interpolate(narrow(features), scale_factor=2.0))
        return self.masks(features), presence

    def learn_domain(self, images: Tensor) -> None:
        """Record the statistics of the training images, which `novelty` compares with."""
        statistics = _statistics(images).double()
        self.usual.copy_(statistics.mean(0))
        spread = statistics.T.cov() + GREY_LEVEL**2 * torch.eye(STATISTICS, device=images.device)
        self.whitening.copy_(torch.linalg.cholesky(spread).inverse().T)
        self.whitening /= NOVELTY_MARGIN * self.novelty(images).max().clamp_min(1)

    def novelty(self, images: Tensor) -> Tensor:
        """Score each image. Over 1, its colour or grain is far from every training image's."""
        return ((_statistics(images) - self.usual) @ self.whitening).norm(dim=1)


def _statistics(images: Tensor) -> Tensor:
    """Return each quadrant's median colour and the image's grain, which motion hardly changes."""
    quarters = images.unflatten(3, (2, -1)).unflatten(2, (2, -1)).transpose(3, 4).flatten(4)
    grain = images.diff(dim=3).abs().clamp_max(0.04).mean((1, 2, 3))
    return torch.cat([quarters.median(4).values.flatten(1), 4 * grain[:, None]], dim=1)


def student_canvas(image: Image.Image, side: int) -> Canvas:
    scale = min(1, MAX_GRID / max(image.size))
    grid = (max(1, round(image.height * scale)), max(1, round(image.width * scale)))
    resized = image.resize((side, side), Image.Resampling.BILINEAR, reducing_gap=3)
    return Canvas(torch.from_numpy(np.array(resized)).permute(2, 0, 1), grid)


class StudentSegmenter:
    def __init__(self, student: Student, device: torch.device) -> None:
        self._side = int(student.side)
        self._student, self._device = student.to(device).eval(), device
        self.batch_size = 256 if device.type == "cuda" else 16

    def prepare(self, image: Image.Image) -> Canvas:
        return student_canvas(image, self._side)

    @torch.inference_mode()
    def segment(self, canvases: Sequence[Canvas]) -> list[Masks | None]:
        images = torch.stack([canvas.pixels for canvas in canvases]).to(self._device) / 255
        foreign = (self._student.novelty(images) > 1).tolist()
        # Masks are filtered on the CPU, because a GPU would have to synchronise for each image.
        logits, presence = (output.cpu() for output in self._student(images))
        scores = presence.sigmoid() - MIN_PRESENCE
        return [
            None if is_foreign else masks_from_logits(distinct(own, score, len(own)), canvas.grid)
            for own, score, is_foreign, canvas in zip(
                logits, scores, foreign, canvases, strict=True
            )
        ]
