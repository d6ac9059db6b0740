"""Moves each role's appearance onto the source's, by optimal transport between Gaussians."""

import numpy as np
from scipy.linalg import eigvalsh

from l3.tokens.moments import APPEARANCE, COLOUR, RESOLUTION, Floats
from l3.tokens.roles import Roles

NOISE = RESOLUTION[COLOUR].max()
VARYING = 3 * NOISE
FLAT = 1.7 * NOISE
"""Standard deviations of colour: above the first a role clearly varies, below the second not."""
MAX_SKEW = 2.5


def appearance_maps(target: Roles, source: Roles) -> tuple[Floats, Floats]:
    """Each role's matrix and offset. A role that shows too few of its colours is left as it is."""
    looks = (slice(None), APPEARANCE, APPEARANCE)
    matrices = np.stack(
        list(map(transport_map, target.covariance[looks], source.covariance[looks]))
    )
    offsets = source.mean[:, APPEARANCE] - np.matvec(matrices, target.mean[:, APPEARANCE])
    for role, (here, there) in enumerate(zip(target.covariance, source.covariance, strict=True)):
        if _is_narrow(here[COLOUR, COLOUR], there[COLOUR, COLOUR]):
            matrices[role], offsets[role] = np.eye(offsets.shape[1]), 0
    return matrices, offsets


def transport_map(start: Floats, goal: Floats) -> Floats:
    """The symmetric matrix that gives points of covariance `start` that of `goal`, moved least."""
    root, inverse_root = _power(start, 0.5), _power(start, -0.5)
    return inverse_root @ _power(root @ goal @ root, 0.5) @ inverse_root


def _is_narrow(target: Floats, source: Floats) -> bool:
    """A camera scales colours about evenly. Missing colours flatten their spread in some direction,
    and transport would stretch the few that are left over all of the source's."""
    variances, directions = np.linalg.eigh(source)
    varying = directions[:, variances > VARYING**2]
    if not varying.size:
        return False
    here, there = (varying.T @ covariance @ varying for covariance in (target, source))
    scales = np.sqrt(eigvalsh(here, there))
    return bool(scales.max() > MAX_SKEW * scales.min() or eigvalsh(here).min() < FLAT**2)


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values**exponent @ vectors.T
