"""This finds nearest neighbours by cosine similarity, in bounded memory."""

import torch
from torch import Tensor
from torch.nn import functional as F

CHUNK = 1024


def nearest(points: Tensor, count: int, rows: Tensor | None = None) -> Tensor:
    """Return the indices of up to `count` nearest others, for `rows` or for every point."""
    points, found = F.normalize(points), []
    rows = torch.arange(len(points)) if rows is None else rows
    for chunk in rows.to(points.device).split(CHUNK):
        cosines = (points[chunk] @ points.T).scatter_(1, chunk[:, None], -2)
        found.append(cosines.topk(min(count, len(points) - 1)).indices)
    return torch.cat(found)


def neighbour_mean(values: Tensor, neighbours: Tensor) -> Tensor:
    """Average over each row's neighbours and the rows that have it as one.

    Mutual ones count twice.
    """
    sums, links = values[neighbours].sum(1), neighbours.flatten().bincount(minlength=len(values))
    for column in neighbours.T:
        sums.index_add_(0, column, values)
    return sums / (links + neighbours.shape[1])[:, None]
