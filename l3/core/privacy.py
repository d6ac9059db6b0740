"""How many images must stand behind a statistic before a checkpoint keeps it.

A statistic of too few images gives them away: a mean of one is that image, and as many axes as
images span them all. docs/reference/checkpoints.md has the measurements.
"""

import numpy as np
from numpy.typing import NDArray

IMAGES_PER_MEAN = 10
IMAGES_PER_AXIS = 100
"""For the main axes of a backbone's features."""


def axes_allowed(samples: int, most: int) -> int:
    return min(max(samples, 0) // IMAGES_PER_AXIS, most)


def concealed_covariance(covariance: NDArray[np.float64], images: int) -> NDArray[np.float64]:
    """The covariance if it has no more distinct numbers than images, or else its diagonal."""
    numbers = len(covariance) * (len(covariance) + 1) // 2
    return covariance if numbers <= images else np.diag(covariance.diagonal())
