"""This scores an explanation against an attention map, as the DCDAN paper does."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from scipy.stats import spearmanr

SIDE = 14
_PLACES = (np.arange(SIDE) + 0.5) / SIDE - 0.5
CENTRE = np.exp(-8 * (_PLACES[:, None] ** 2 + _PLACES**2))
"""This control map ignores the image. It scores well because photographers centre subjects."""


def rank_correlation(first: ArrayLike, second: ArrayLike) -> float:
    """Return Spearman's correlation of two maps, resized to 14 by 14. A constant map scores 0."""
    cells = [_resized(values).ravel() for values in (first, second)]
    return float(spearmanr(*cells).statistic) if all(map(np.ptp, cells)) else 0.0


def _resized(values: ArrayLike) -> NDArray[np.float32]:
    image = Image.fromarray(np.asarray(values, np.float32))
    shrinks = min(image.size) > 2 * SIDE
    method = Image.Resampling.BOX if shrinks else Image.Resampling.BILINEAR
    return np.asarray(image.resize((SIDE, SIDE), method))
