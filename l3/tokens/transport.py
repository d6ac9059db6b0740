"""Moves each role's appearance onto the source's, by optimal transport between Gaussians."""

import numpy as np
from scipy.linalg import eigvalsh

from l3.tokens.moments import COLOUR, RESOLUTION, Floats
from l3.tokens.palette import Palette

NOISE = RESOLUTION[COLOUR].max()
VARYING = 3 * NOISE
FLAT = 1.7 * NOISE
"""Standard deviations of colour: above the first a role clearly varies, below the second not."""
MAX_SKEW = 2.5
MAX_IMBALANCE = 0.3
UNRECOGNISABLE = -40
"""A log density: colours ten deviations from every swatch have nothing to lose by moving."""
RGB = slice(0, 3)

Gaussian = tuple[Floats, Floats]


def appearance_map(
    target: Gaussian, source: Gaussian, palette: Palette, seen: Floats
) -> tuple[Floats, Floats]:
    """One role's matrix and offset, given the (N, 4) looks that it has in the target.

    Transport takes each colour to be as common here as there. Where it is not, nothing moves.
    """
    unmoved = np.eye(len(source[0])), np.zeros(len(source[0]))
    if not len(seen):
        return unmoved
    matrix = transport_map(target[1], source[1])
    offset = source[0] - matrix @ target[0]
    before, _ = palette.explain(seen[:, RGB])
    if eigvalsh(source[1][RGB, RGB]).max() < VARYING**2 or before < UNRECOGNISABLE:
        return matrix, offset
    after, imbalance = palette.explain((seen @ matrix.T + offset)[:, RGB])
    likelier = after + np.linalg.slogdet(matrix[RGB, RGB])[1] > before
    alike = imbalance < MAX_IMBALANCE and not _is_narrow(target[1][RGB, RGB], source[1][RGB, RGB])
    return (matrix, offset) if likelier and alike else unmoved


def transport_map(start: Floats, goal: Floats) -> Floats:
    """The symmetric matrix that gives points of covariance `start` that of `goal`, moved least."""
    root, inverse_root = _power(start, 0.5), _power(start, -0.5)
    return inverse_root @ _power(root @ goal @ root, 0.5) @ inverse_root


def _is_narrow(target: Floats, source: Floats) -> bool:
    """A camera scales colours about evenly. Missing colours flatten their spread in some direction,
    and transport would stretch the few that are left over all of the source's."""
    variances, directions = np.linalg.eigh(source)
    varying = directions[:, variances > VARYING**2]
    here, there = (varying.T @ covariance @ varying for covariance in (target, source))
    scales = np.sqrt(eigvalsh(here, there))
    return bool(scales.max() > MAX_SKEW * scales.min() or eigvalsh(here).min() < FLAT**2)


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values**exponent @ vectors.T
