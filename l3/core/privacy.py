"""The minimum number of images behind any statistic that a checkpoint stores.

A statistic of too few images reveals them: the mean of one image is that image, and N principal
axes of N images span them all. docs/reference/checkpoints.md has the measurements.
"""

import numpy as np
from numpy.typing import NDArray

IMAGES_PER_MEAN = 10
IMAGES_PER_AXIS = 100
"""The images needed for each principal axis of a backbone's features."""


def axes_allowed(samples: int, most: int) -> int:
    return min(max(samples, 0) // IMAGES_PER_AXIS, most)


def concealed_covariance(covariance: NDArray[np.float64], images: int) -> NDArray[np.float64]:
    """Return the covariance, or just its diagonal if it has more distinct entries than images."""
    numbers = len(covariance) * (len(covariance) + 1) // 2
    return covariance if numbers <= images else np.diag(covariance.diagonal())
