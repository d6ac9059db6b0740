"""This draws tokens, so that people can see what latents hold. Nothing trains on the pictures."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from l3.methods.roles.moments import CENTRE, COLOUR, PIXELS, SIDE, STRETCH, Floats, frame

EXTENT = 3.0
"""A silhouette extends this many standard deviations from its mask's centre."""


def silhouette(plane: NDArray[np.float32], token: Floats) -> Floats:
    """Return a (SIDE, SIDE) mask, resampled in the coordinates in which it is round."""
    return _sampled(plane, token[CENTRE] + EXTENT * PIXELS @ frame(token[STRETCH]))


def paint(tokens: Floats, silhouettes: Floats) -> Floats:
    """Draw each role's silhouette, placed and coloured by its token, as (3, SIDE, SIDE)."""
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
