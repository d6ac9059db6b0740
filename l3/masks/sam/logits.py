"""This turns a network's mask logits into the masks that are worth keeping."""

import torch
from torch import Tensor
from torch.nn import functional as F

from l3.data.masks import Masks

MAX_OVERLAP = 0.7


def overlaps(first: Tensor, second: Tensor) -> Tensor:
    """Return the (N, M) IoU of (N, h, w) and (M, h, w) masks."""
    first, second = first.flatten(1).float(), second.flatten(1).float()
    shared = first @ second.T
    return shared / (first.sum(1)[:, None] + second.sum(1) - shared).clamp_min(1e-6)


def distinct(logits: Tensor, scores: Tensor, limit: int) -> Tensor:
    """Return the logits of the best masks that score above 0, after non-maximum suppression."""
    order = scores.argsort(descending=True, stable=True)[: int((scores > 0).sum())]
    masks = (logits[order] > 0).float()
    repeats = (overlaps(masks, masks) > MAX_OVERLAP).cpu().numpy()
    kept: list[int] = []
    for index in range(len(order)):
        if not repeats[index, kept].any():
            kept.append(index)
    return logits[order[kept[:limit]]]


def masks_from_logits(logits: Tensor, grid: tuple[int, int]) -> Masks:
    """Threshold (N, h, w) logits into masks, on a grid of the given height and width."""
    planes = torch.zeros((len(logits), *grid), dtype=torch.bool, device=logits.device)
    for start in range(0, len(logits), 16):
        chunk = logits[start : start + 16, None]
        planes[start : start + 16] = F.interpolate(chunk, grid, mode="bilinear")[:, 0] > 0
    return Masks.encode(planes.cpu().numpy())
