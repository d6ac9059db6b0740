"""This places SAM's prompts where the masks found so far explain the image worst."""

import torch
from torch import Tensor
from torch.nn import functional as F

GRID = 64
"""The image's longer side is divided into this many cells."""
NEAR = 0.04
"""No prompt goes within this share of the image of an earlier one."""
FAR = 0.25
"""Few prompts go within this share of the image of an earlier one on a similar colour."""
SIMILAR = 0.6
"""Two colours are similar within this distance, in units of the image's contrast."""


class PromptPlanner:
    """A grid of prompts wastes most on the background, and still steps over small objects.

    Here each cell is painted with the mean colour of the smallest mask that covers it. Prompts go
    where the painting is wrong or bare, away from earlier prompts on the same colour.
    """

    def __init__(self, images: Tensor) -> None:
        """`images` is (B, 3, H, W)."""
        height, width = images.shape[2:]
        scale = GRID / max(height, width)
        self._grid = (max(1, round(height * scale)), max(1, round(width * scale)))
        colours = F.adaptive_avg_pool2d(images, self._grid)
        colours = colours - colours.mean((2, 3), keepdim=True)
        # Colours are scaled by the image's contrast, so dark frames are searched like bright ones.
        spread = colours.square().sum(1).mean((1, 2)).sqrt().clamp_min(0.02)
        self._colours = (colours / spread[:, None, None, None]).flatten(2)
        self._smooth = self._blur(self._colours)
        y, x = torch.meshgrid(*(torch.arange(side) + 0.5 for side in self._grid), indexing="ij")
        self._cells = torch.stack([x, y], dim=-1).flatten(0, 1).to(images.device)
        self._pixels = self._cells * self._cells.new_tensor(
            [width / self._grid[1], height / self._grid[0]]
        )
        self._painted = torch.zeros_like(self._colours)
        self._painter_area = torch.full_like(self._colours[:, 0], torch.inf)
        self._fresh = torch.ones_like(self._painter_area)

    def place(self, count: int) -> Tensor:
        """Return the next (B, count, 2) points, as x and y in pixels."""
        error = self._blur(self._colours - self._painted).square().sum(1).sqrt()
        bare = self._blur(self._painter_area.isinf().float()[:, None])[:, 0]
        need = self._blur(error[:, None].log1p())[:, 0] + bare**2
        chosen = []
        for _ in range(count):
            cell = (need * self._fresh).argmax(1)
            colour = self._smooth.take_along_dim(cell[:, None, None], dim=2)
            unlike = (self._smooth - colour).square().sum(1) / SIMILAR**2
            distance = (self._cells - self._cells[cell, None]).square().sum(2) / GRID**2
            self._fresh *= 1 - (-distance / NEAR**2).exp()
            self._fresh *= 1 - 0.9 * (-distance / FAR**2 - unlike).exp()
            chosen.append(self._pixels[cell])
        return torch.stack(chosen, dim=1)

    def paint(self, logits: Tensor, trusted: Tensor) -> None:
        """Paint in the (B, N, h, w) mask logits for which (B, N) `trusted` is set."""
        masks = (F.interpolate(logits, self._grid, mode="bilinear") > 0).flatten(2)
        masks &= trusted[..., None]
        areas = masks.sum(2, keepdim=True).float()
        means = self._colours @ (masks / areas.clamp_min(1)).mT
        smallest, painter = torch.where(masks, areas, torch.inf).min(1)
        repaint = smallest < self._painter_area
        fresh_paint = means.take_along_dim(painter[:, None], dim=2)
        self._painted = torch.where(repaint[:, None], fresh_paint, self._painted)
        self._painter_area = torch.minimum(smallest, self._painter_area)

    def _blur(self, cells: Tensor) -> Tensor:
        padded = F.pad(cells.unflatten(2, self._grid), (1, 1, 1, 1), mode="replicate")
        return F.avg_pool2d(padded, 3, stride=1).flatten(2)
