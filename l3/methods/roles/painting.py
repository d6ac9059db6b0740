"""Draws tokens, for people to see what the latents hold. Nothing is trained on these pictures."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from l3.methods.roles.moments import CENTRE, COLOUR, PIXELS, SIDE, STRETCH, Floats, frame

EXTENT = 3.0
"""Of a silhouette, in standard deviations of its mask."""


def silhouette(plane: NDArray[np.float32], token: Floats) -> Floats:
    """A (SIDE, SIDE) mask as it looks in its own round frame."""
    return _sampled(plane, token[CENTRE] + EXTENT * PIXELS @ frame(token[STRETCH]))


def paint(tokens: Floats, silhouettes: Floats) -> Floats:
    """(3, SIDE, SIDE): each role's usual silhouette, placed and coloured as its token says."""
    order = np.argsort(-tokens[:, STRETCH.start])
    canvas = np.zeros((3, SIDE, SIDE))
    if len(order):
        canvas += tokens[order[0], COLOUR, None, None]
    for token, usual in zip(tokens[order], silhouettes[order], strict=True):
        places = (PIXELS - token[CENTRE]) @ frame(-token[STRETCH]) / EXTENT
        cover = (4 * _sampled(usual, places) - 1.3).clip(0, 1)
        canvas += cover * (token[COLOUR, None, None] - canvas)
    return canvas.clip(0, 1)


def _sampled(plane: NDArray[np.floating], places: Floats) -> Floats:
    cells = (places[:, ::-1].T + 1) * SIDE / 2 - 0.5
    return map_coordinates(plane, cells, float, order=1, mode="grid-constant").reshape(SIDE, SIDE)
