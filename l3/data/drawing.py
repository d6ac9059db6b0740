"""Draws images, masks and heat maps as the tiles of a contact sheet."""

import colorsys
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from l3.data.masks import Masks

TILE = 192
GAP = 4


def thumbnail(image: Image.Image) -> Image.Image:
    """Fit an image to a tile. A small one is enlarged without smoothing, to show its pixels."""
    scale = TILE / max(image.size)
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    return image.resize(size, Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BOX)


def overlay(image: Image.Image, masks: Masks) -> Image.Image:
    """Paint each mask in its own colour over a grey image, with smaller masks on top."""
    grey = np.asarray(ImageOps.grayscale(image), np.float32)[..., None].repeat(3, axis=2)
    painted = 0.4 * grey
    for index, plane in enumerate(masks.coverage(image.height, image.width) >= 0.5):
        hue = (0.6 + 0.382 * index) % 1  # The golden angle keeps neighbours apart.
        painted[plane] = 0.3 * grey[plane] + 175 * np.array(colorsys.hsv_to_rgb(hue, 0.75, 1))
    return Image.fromarray(painted.astype(np.uint8))


def heat_overlay(image: Image.Image, heat: ArrayLike) -> Image.Image:
    """Blend a heat map, whose values run from 0 to 1, over the whole image."""
    from matplotlib import colormaps  # It is slow to import, and only heat maps need it.

    image = ImageOps.contain(image, (2 * TILE, 2 * TILE))
    cells = Image.fromarray(np.asarray(heat, np.float32))
    smooth = np.asarray(cells.resize(image.size, Image.Resampling.BILINEAR))
    colours = Image.fromarray(colormaps["turbo"](smooth, bytes=True)).convert("RGB")
    return Image.blend(ImageOps.grayscale(image).convert("RGB"), colours, 0.5)


def sheet(tiles: Sequence[Image.Image], columns: int) -> Image.Image:
    columns, step = min(columns, len(tiles)), TILE + GAP
    page = Image.new("RGB", (columns * step + GAP, -(-len(tiles) // columns) * step + GAP), "white")
    for index, tile in enumerate(tiles):
        row, column = divmod(index, columns)
        left, top = (TILE - tile.width) // 2, (TILE - tile.height) // 2
        page.paste(tile, (GAP + column * step + left, GAP + row * step + top))
    return page


RIGHT, WRONG, MISSED = "#1f5fa8", "#d1495b", "#999999"
