"""Moves each role's appearance onto the source's, by optimal transport between Gaussians."""

import numpy as np
from scipy.linalg import eigvalsh

from l3.methods.roles.moments import COLOUR, RESOLUTION, Floats
from l3.methods.roles.palette import Palette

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
    target: Gaussian, source: Gaussian, palette: Palette, seen: Floats, trusted: bool = True
) -> tuple[Floats, Floats]:
    """One role's matrix and offset, given the (N, 4) looks that it has in the target.

    Transport takes each colour to be as common here as there. Where it is not, nothing moves.
    A role of one colour cannot show that, and moves if the target is `trusted`.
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
    """The symmetric matrix that gives points of covariance `start` that of `goal`, moved least."""
    root, inverse_root = _power(start, 0.5), _power(start, -0.5)
    return inverse_root @ _power(root @ goal @ root, 0.5) @ inverse_root


def _allowed_imbalance(target: Floats, source: Floats) -> float:
    """A camera scales colours about evenly. Missing colours flatten their spread in some direction,
    and transport would stretch the few that are left over all of the source's."""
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
