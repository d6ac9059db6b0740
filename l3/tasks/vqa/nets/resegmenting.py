"""This augments training with other masks that a segmenter could have given for an image."""

import torch
from torch import Tensor

from l3.tasks.vqa.nets.objectness import GROUND, SIDE, colours_of, dilated, eroded, nesting, rims_of

SPLIT = 0.08
GROUPED = 0.5
FUSED = 0.6
"""These are the chances that a mask gains parts, two gain their union, and one is lost in it."""
FATTER = 0.5
ALIKE = 0.15
"""A segmenter rarely fuses objects whose hues differ by more than this."""
_Y, _X = torch.meshgrid(*[torch.arange(SIDE).float()] * 2, indexing="ij")


def resegmented(planes: Tensor, pixels: Tensor) -> Tensor:
    """Split some masks, join some that touch, and dilate or erode them all a little."""
    _, within = nesting(planes)
    colours = colours_of(planes, pixels)
    leaves = (rims_of(planes) < GROUND) & (planes.amax((1, 2)) > 0) & ~within.any(0)
    alone = leaves & ~within.any(1)
    kept, added = torch.ones(len(planes), dtype=torch.bool), []
    touch = dilated(dilated(planes)).flatten(1) @ planes.flatten(1).T > 1
    for first, second in (touch & alone & alone[:, None]).triu(1).nonzero().tolist():
        if alone[first] and alone[second] and torch.rand(()) < GROUPED:
            alone[[first, second]] = False
            added.append(planes[first].maximum(planes[second]))
            if (colours[first] - colours[second])[3:6].norm() < ALIKE:
                kept[[first, second]] = torch.rand(2) > FUSED
    for plane in planes[leaves & kept & (torch.rand(len(planes)) < SPLIT)]:
        x, y = torch.randn(2)
        along = x * _X + y * _Y
        side = along > along[plane > plane.max() / 2].quantile(0.3 + 0.4 * torch.rand(()))
        added += [plane * side, plane * ~side][: 1 + int(torch.rand(()) < 0.5)]
    planes = torch.stack([*planes[kept], *added])
    change = FATTER * (torch.rand(()) - 0.5 + 0.3 * torch.randn(len(planes), 1, 1))
    return planes.lerp(dilated(planes).where(change > 0, eroded(planes)), change.abs().clamp_max(1))
