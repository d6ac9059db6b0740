"""Optimal transport between Gaussians, which has a closed form."""

import numpy as np

from l3.tokens.moments import Floats


def transport_map(start: Floats, goal: Floats) -> Floats:
    """The symmetric matrix that gives points of covariance `start` that of `goal`, moved least."""
    root, inverse_root = _power(start, 0.5), _power(start, -0.5)
    return inverse_root @ _power(root @ goal @ root, 0.5) @ inverse_root


def _power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values**exponent @ vectors.T
