"""What tells a mask that is one thing from a part, a group or the ground.

`planes` is (masks, SIDE, SIDE) coverage.
"""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from l3.data.masks import Masks

SIDE = 96
COLOURS = 7
RIM = 8
"""The place in a form of the share of the image's rim. Moments come before, relations after."""
SKETCH = 10
MEASURES = 19
"""The numbers of a form that come before its sketch."""
FORM = MEASURES + SKETCH**2
INSIDE = 0.75
"""Of a mask, for it to lie in another."""
GROUND = 0.25
"""Of the image's rim."""

EXTRA = 5
"""The most that `completed` adds."""
SMALLEST_UNCOVERED = 8

_AXIS = (torch.arange(SIDE) + 0.5) / SIDE
_PIXELS = torch.cartesian_prod(_AXIS, _AXIS).flip(1)


def completed(masks: Masks) -> Tensor:
    """The whole image, its masks, and the largest patches that they leave bare."""
    planes = F.pad(torch.from_numpy(masks.coverage(SIDE, SIDE)), (0, 0, 0, 0, 1, 0))
    patches, count = ndimage.label(eroded(1 - planes.amax(0, True))[0].numpy() > 0.5)
    areas = np.bincount(patches.ravel(), minlength=count + 1)[1:]
    largest = np.argsort(-areas, kind="stable")[: EXTRA - 1]
    bare = patches == 1 + largest[areas[largest] >= SMALLEST_UNCOVERED, None, None]
    planes[0] = 1
    return torch.cat([planes, dilated(torch.from_numpy(bare).float())])


def planes_of(boxes: Tensor) -> Tensor:
    left, top, right, bottom = boxes.T[..., None]
    rows, columns = (top <= _AXIS) & (bottom > _AXIS), (left <= _AXIS) & (right > _AXIS)
    return (rows[:, :, None] & columns[:, None]).float()


def dilated(planes: Tensor) -> Tensor:
    """By a pixel. Shifted copies are much faster here than pooling."""
    padded = F.pad(planes, (1, 1, 1, 1))
    rows = padded[:, :-2].maximum(padded[:, 1:-1]).maximum(padded[:, 2:])
    return rows[..., :-2].maximum(rows[..., 1:-1]).maximum(rows[..., 2:])


def eroded(planes: Tensor) -> Tensor:
    return 1 - dilated(1 - planes)


def boxes_of(planes: Tensor) -> Tensor:
    """(masks, 4): left, top, right and bottom, from 0 to 1."""
    spans = torch.stack([planes.amax(1), planes.amax(2)], dim=1)
    spans = (spans >= spans.amax(2, True) / 2).byte()
    return torch.cat([spans.argmax(2), SIDE - spans.flip(2).argmax(2)], dim=1) / SIDE


def rims_of(planes: Tensor) -> Tensor:
    """The share of the image's rim that each covers, looked for just inside it."""
    return torch.cat([planes[:, [1, -2]], planes[:, :, [1, -2]].mT], dim=1).mean((1, 2))


def nesting(planes: Tensor) -> tuple[Tensor, Tensor]:
    """[a, b]: the share of a that b covers, and whether a is a part of b. No ground has parts."""
    cells = planes.flatten(1)
    areas = cells.sum(1)
    shares = (cells @ cells.T / (areas[:, None] + 1e-3)).fill_diagonal_(0)
    shares = shares * (rims_of(planes) < GROUND)
    return shares, (shares > INSIDE) & (areas[:, None] < areas)


def colours_of(planes: Tensor, pixels: Tensor) -> Tensor:
    """For (SIDE, SIDE, 3) pixels: each mask's mean colour, its hue, and its deviation."""
    # Pixels at the edge are partly of the neighbour's colour.
    weights = F.normalize((eroded(planes) + 0.02 * planes).flatten(1), p=1)
    mean, square = (weights @ pixels.flatten(0, 1) ** power for power in (1, 2))
    deviation = (square - mean**2).mean(1, True).clamp_min(0).sqrt()
    return torch.cat([mean, mean / (mean.sum(1, True) + 0.05), deviation], dim=1)


def forms_of(planes: Tensor, mirrored: bool = False) -> Tensor:
    """(masks, FORM): moments, relations to the other masks, and a sketch of the outline.

    `mirrored` turns each mask over where it lies, so that left and right keep their meaning.
    """
    cells = planes.flatten(1)
    areas = cells.sum(1) + 1e-3
    centres = cells @ _PIXELS / areas[:, None]
    variances = (cells @ _PIXELS**2 / areas[:, None] - centres**2).clamp_min(0) + 0.1 / SIDE**2
    mixed = cells @ _PIXELS.prod(1) / areas - centres.prod(1)
    deviations = variances.sqrt()
    moments = [
        *centres.T,
        areas.log(),
        *deviations.log().T,
        (deviations[:, 0] / deviations[:, 1]).log(),
        (-mixed if mirrored else mixed) / deviations.prod(1),
        (areas / deviations.prod(1)).log(),
        rims_of(planes),
    ]
    extent = 2.6 * deviations.amax(1)
    ticks = torch.linspace(-1, 1, 2 * SKETCH)
    around = centres[:, None, None] + extent[:, None, None, None] * torch.stack(
        torch.meshgrid(ticks, ticks, indexing="xy"), dim=2
    )
    sketches = F.avg_pool2d(F.grid_sample(planes[:, None], 2 * around - 1, align_corners=False), 2)
    sketches = sketches.flip(3) if mirrored else sketches
    return torch.cat([torch.stack(moments + _relations(planes), dim=1), sketches.flatten(1)], dim=1)


def _relations(planes: Tensor) -> list[Tensor]:
    cells = planes.flatten(1)
    areas = cells.sum(1) + 1e-3
    shares, within = nesting(planes)
    parts, fractions = within.T.float(), areas[:, None] / areas
    covered = ((parts @ cells).clamp_max(1) * cells).sum(1) / areas
    closest = (within * fractions).max(1)
    beside = (
        ~(within | within.T)
        & (rims_of(planes) < GROUND)
        & ~torch.eye(len(planes), dtype=torch.bool)
    )
    rings = (dilated(planes) - planes).flatten(1)
    touching = ((beside.float() @ cells).clamp_max(1) * rings).sum(1) / (rings.sum(1) + 1e-3)
    inner = within.any(1).float()
    return [
        parts.sum(1).log1p(),
        covered,
        (parts * fractions.T).amax(1),
        inner,
        within.sum(1).float().log1p(),
        closest.values,
        inner * covered[closest.indices],
        inner * areas[closest.indices].log() / 5,
        (shares * beside).amax(1),
        touching,
    ]
