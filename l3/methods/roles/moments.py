"""This makes a token for each mask, from its position, its outline and the colour inside it."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from l3.data.masks import Masks

Floats = NDArray[np.float64]

SIDE = 64
CENTRE = slice(0, 2)
STRETCH = slice(2, 5)
"""These hold the matrix logarithm of the mask's spread: its size, and two kinds of elongation."""
GEOMETRY = slice(0, 6)
"""Geometry is the centre, the stretch, and how solidly the mask fills its ellipse."""
OUTLINE = slice(6, 12)
COLOUR = slice(12, 15)
APPEARANCE = slice(12, 16)
"""Appearance is the colour, and how much it varies inside the mask."""
RESOLUTION = np.array([0.01] * 2 + [0.04] * 3 + [0.06] + [0.08] * 6 + [0.01] * 3 + [0.02])
"""A segmenter's or a camera's noise can change each token dimension by about this much."""
WIDTH = len(RESOLUTION)

_AXIS = (np.arange(SIDE) + 0.5) / SIDE * 2 - 1
PIXELS = np.stack(np.meshgrid(_AXIS, _AXIS), axis=-1).reshape(-1, 2)
"""These are the x and y of each cell, from -1 to 1."""


def tokens_of(image: Image.Image, masks: Masks) -> Floats:
    """Return the (masks, WIDTH) tokens of one image."""
    resized = image.resize((SIDE, SIDE), Image.Resampling.BOX, reducing_gap=3)
    colours = np.asarray(resized).reshape(-1, 3) / 255
    planes = masks.coverage(SIDE, SIDE).reshape(-1, SIDE * SIDE)
    return np.array([_token(plane, colours) for plane in planes]).reshape(-1, WIDTH)


def frame(stretch: Floats) -> Floats:
    """Return the 2x2 map to the image from the coordinates in which a mask is round."""
    size, along, across = stretch
    oblong = max(np.hypot(along, across), 1e-9)
    turn = np.array([[along, across], [across, -along]]) / oblong
    return np.exp(size) * (np.cosh(oblong) * np.eye(2) + np.sinh(oblong) * turn)


def _token(plane: NDArray[np.float32], colours: Floats) -> Floats:
    inside = np.flatnonzero(plane >= min(plane.max(), 1e-3))
    weights = plane[inside].astype(np.float64) + 1e-9
    area = weights.sum() * (2 / SIDE) ** 2
    weights /= weights.sum()
    centre = weights @ PIXELS[inside]
    offsets = PIXELS[inside] - centre
    # A cell has a spread of its own, which keeps a line of cells from having none.
    variances, axes = np.linalg.eigh(offsets.T * weights @ offsets + np.eye(2) / (3 * SIDE**2))
    (xx, xy), (_, yy) = axes * np.log(variances) / 2 @ axes.T
    size = (xx + yy) / 2
    solidity = max(np.log(area / (4 * np.pi)) - 2 * size, -4)

    # These moments are zero for any ellipse, and they tell cones from cubes.
    z = offsets @ (axes / np.sqrt(variances) @ axes.T) @ np.array([0.5, 0.5j])
    square = z * z
    outline = 3 * np.array([square * z, square * z.conj(), square * square]) @ weights

    # Edge cells are partly of the neighbour's colour, so those near the middle count for more.
    core = weights * np.exp(-2 * np.minimum(np.abs(square), 4))
    core /= core.sum()
    colour = core @ colours[inside]
    variation = np.sqrt(core @ np.square(colours[inside] - colour).mean(1))
    geometry = [*centre, size, (xx - yy) / 2, xy, solidity]
    return np.array([*geometry, *np.arcsinh(outline.view(np.float64)), *colour, variation])
