"""This maps each role's appearance onto the source's, by optimal transport between Gaussians."""

import numpy as np
from scipy.linalg import eigvalsh

from l3.methods.roles.moments import COLOUR, RESOLUTION, Floats
from l3.methods.roles.palette import Palette

NOISE = RESOLUTION[COLOUR].max()
VARYING = 3 * NOISE
FLAT = 1.7 * NOISE
"""A colour clearly varies if its deviation is over `VARYING`, and is flat if under this."""
MAX_SKEW = 2.5
MAX_IMBALANCE = 0.3
UNRECOGNISABLE = -40
"""Below this log density, colours are so far from every swatch that moving them risks nothing."""
RGB = slice(0, 3)

Gaussian = tuple[Floats, Floats]


def appearance_map(
    target: Gaussian, source: Gaussian, palette: Palette, seen: Floats, trusted: bool = True
) -> tuple[Floats, Floats]:
    """Return one role's matrix and offset.

    `seen` is its (N, 4) appearance in the target.

    Transport assumes that each colour is equally common in both domains. If that seems false, the
    map is the identity. A role of one colour cannot be tested so, and moves if `trusted` is set.
    """
    unmoved = np.eye(len(source[0])), np.zeros(len(source[0]))
    if not len(seen):
        return unmoved
    matrix = transport_map(target[1], source[1])
    offset = source[0] - matrix @ target[0]
    before, _ = palette.explain(seen[:, RGB])
    if before < UNRECOGNISABLE:
        return matrix, offset
    if not varies(source):
        return (matrix, offset) if trusted else unmoved
    after, imbalance = palette.explain((seen @ matrix.T + offset)[:, RGB])
    likelier = after + np.linalg.slogdet(matrix[RGB, RGB])[1] > before
    allowed = _allowed_imbalance(target[1][RGB, RGB], source[1][RGB, RGB])
    return (matrix, offset) if likelier and imbalance < allowed else unmoved


def varies(looks: Gaussian) -> bool:
    return bool(eigvalsh(looks[1][RGB, RGB]).max() >= VARYING**2)


def transport_map(start: Floats, goal: Floats) -> Floats:
    """Return the symmetric matrix that turns covariance `start` into `goal` with least movement."""
    root, inverse_root = _power(start, 0.5), _power(start, -0.5)
    return inverse_root @ _power(root @ goal @ root, 0.5) @ inverse_root


def _allowed_imbalance(target: Floats, source: Floats) -> float:
    """Return how far the swatches' shares may differ from the source's after transport.

    A camera scales all colours about evenly. If the spread is flat in some direction, the target
    lacks colours, and transport would stretch the remaining ones over all of the source's.
    """
    variances, directions = np.linalg.eigh(source)
    varying = directions[:, variances > VARYING**2]
    here, there = (varying.T @ covariance @ varying for covariance in (target, source))
    scales = np.sqrt(eigvalsh(here, there))
    if eigvalsh(here).min() < FLAT**2:
        return 0
    # A highlight also skews the spread, so that only calls for a closer match.
    return MAX_IMBALANCE / 2 if scales.max() > MAX_SKEW * scales.min() else MAX_IMBALANCE


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values**exponent @ vectors.T
