"""These features tell a mask of one object from a part, a group or the background.

`planes` is (masks, SIDE, SIDE) coverage. A mask's *form* is a vector of its moments, its relations
to the other masks, and a small sketch of its outline.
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
"""A form has the share of the image's rim at this index, after moments and before relations."""
SKETCH = 10
MEASURES = 19
"""A form has this many values before its sketch."""
FORM = MEASURES + SKETCH**2
INSIDE = 0.75
"""A mask lies in another if that covers this share of it."""
GROUND = 0.25
"""A mask is background if it covers this share of the image's rim."""

EXTRA = 5
"""`completed` adds at most this many masks."""
SMALLEST_UNCOVERED = 8

_AXIS = (torch.arange(SIDE) + 0.5) / SIDE
_PIXELS = torch.cartesian_prod(_AXIS, _AXIS).flip(1)


def completed(masks: Masks) -> Tensor:
    """Return planes of the whole image, its masks, and the largest patches that none covers."""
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
    """Dilate the planes by one pixel. Shifted copies are much faster here than pooling."""
    padded = F.pad(planes, (1, 1, 1, 1))
    rows = padded[:, :-2].maximum(padded[:, 1:-1]).maximum(padded[:, 2:])
    return rows[..., :-2].maximum(rows[..., 1:-1]).maximum(rows[..., 2:])


def eroded(planes: Tensor) -> Tensor:
    return 1 - dilated(1 - planes)


def boxes_of(planes: Tensor) -> Tensor:
    """Return (masks, 4) boxes of left, top, right and bottom, from 0 to 1."""
    spans = torch.stack([planes.amax(1), planes.amax(2)], dim=1)
    spans = (spans >= spans.amax(2, True) / 2).byte()
    return torch.cat([spans.argmax(2), SIDE - spans.flip(2).argmax(2)], dim=1) / SIDE


def rims_of(planes: Tensor) -> Tensor:
    """Return the share of the image's rim that each mask covers, measured one pixel inside it."""
    return torch.cat([planes[:, [1, -2]], planes[:, :, [1, -2]].mT], dim=1).mean((1, 2))


def nesting(planes: Tensor) -> tuple[Tensor, Tensor]:
    """Return, at [a, b], the share of a that b covers, and whether a is a part of b.

    The background has no parts.
    """
    cells = planes.flatten(1)
    areas = cells.sum(1)
    shares = (cells @ cells.T / (areas[:, None] + 1e-3)).fill_diagonal_(0)
    shares = shares * (rims_of(planes) < GROUND)
    return shares, (shares > INSIDE) & (areas[:, None] < areas)


def colours_of(planes: Tensor, pixels: Tensor) -> Tensor:
    """Return each mask's mean colour, hue and deviation, from (SIDE, SIDE, 3) pixels."""
    # Pixels at the edge are partly of the neighbour's colour.
    weights = F.normalize((eroded(planes) + 0.02 * planes).flatten(1), p=1)
    mean, square = (weights @ pixels.flatten(0, 1) ** power for power in (1, 2))
    deviation = (square - mean**2).mean(1, True).clamp_min(0).sqrt()
    return torch.cat([mean, mean / (mean.sum(1, True) + 0.05), deviation], dim=1)


def forms_of(planes: Tensor, mirrored: bool = False) -> Tensor:
    """Return the (masks, FORM) forms.

    `mirrored` flips each mask where it lies, so that left and right keep their meaning.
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
