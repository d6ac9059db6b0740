"""A palette is a Gaussian mixture of the colours that a role takes in the source."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from l3.core.privacy import IMAGES_PER_MEAN
from l3.methods.roles.moments import Floats

SWATCHES = 8
"""A palette has at most this many swatches, which are its Gaussian components."""
IMAGES_PER_SWATCH = 25
BLUR = 0.02
"""This deviation is added to each swatch, to allow for another camera's noise."""
ROUNDS = 20


@dataclass(frozen=True)
class Palette:
    mean: Floats
    """The mean colours are (SWATCHES, 3)."""
    covariance: Floats
    share: Floats

    @classmethod
    def of(cls, colours: Floats) -> Self:
        from sklearn.exceptions import ConvergenceWarning  # scikit-learn takes a second to import.
        from sklearn.mixture import GaussianMixture

        count = int(np.clip(len(colours) // IMAGES_PER_SWATCH, 1, SWATCHES))
        mixture = GaussianMixture(count, reg_covar=BLUR**2, random_state=0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # A flat colour has one cluster.
            mixture.fit(np.tile(colours, (2, 1)) if len(colours) == 1 else colours)
        # A swatch may have settled on one odd image.
        shares = mixture.weights_
        kept = shares >= min(IMAGES_PER_MEAN / len(colours), shares.max())
        return cls(
            mixture.means_[kept], mixture.covariances_[kept], shares[kept] / shares[kept].sum()
        )

    def explain(self, colours: Floats) -> tuple[float, float]:
        """Refit the swatches' shares to these colours, and say how well they then fit.

        Return the mean log density, and the distance of the new shares from the source's, from 0 to
        1.
        """
        offsets = colours[None] - self.mean[:, None]
        squares = (offsets @ np.linalg.inv(self.covariance) * offsets).sum(2).T
        densities = -(squares + np.linalg.slogdet(self.covariance)[1]) / 2
        densities[:, self.share == 0] = -np.inf  # A checkpoint pads with empty swatches.
        share = self.share
        for _ in range(ROUNDS):
            joint = densities + np.log(share.clip(1e-300))
            share = softmax(joint, axis=1).mean(0)
        return logsumexp(joint, axis=1).mean(), np.abs(share - self.share).sum() / 2
