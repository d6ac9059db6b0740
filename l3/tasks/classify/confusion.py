"""This holds a confusion matrix, and gives the scores of each class. It imports no torch."""

import math
from collections import Counter
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l3.data.labels import listed
from l3.metrics.intervals import of_share

MOST_HINTS = 5


@dataclass(frozen=True)
class Confusion:
    names: list[str]
    """The model's classes come first, and then any that only the dataset has."""
    known: int
    """The model has this many classes."""
    true: NDArray[np.integer]
    predicted: NDArray[np.integer]
    """These two have each image's class, as a place in `names`."""

    def matrix(self, block: int = 1) -> NDArray[np.int64]:
        """Return counts with a row for each true class, and a column for each of the model's.

        Each run of `block` classes shares a row and a column.
        """
        counts = np.zeros([math.ceil(n / block) for n in (len(self.names), self.known)], np.int64)
        np.add.at(counts, (self.true // block, self.predicted // block), 1)
        return counts

    def pairs(self) -> list[dict[str, Any]]:
        """Return the matrix's cells that are not zero."""
        cells = Counter(zip(self.true.tolist(), self.predicted.tolist(), strict=True))
        return [
            {"class": self.names[true], "predicted": self.names[predicted], "samples": samples}
            for (true, predicted), samples in sorted(cells.items())
        ]

    @property
    def warnings(self) -> list[str]:
        unknown = self.names[self.known :]
        lacking = [self.names[at] for at in np.setdiff1d(np.arange(self.known), self.true)]
        hints = "".join(
            f" If {name!r} is its {near!r}, rename it."
            for name in unknown[:MOST_HINTS]
            for near in get_close_matches(name, lacking, n=1, cutoff=0.65)
        )
        text = f"The model has no class named {listed(unknown)}: those images count as wrong."
        return [text + hints] if unknown else []

    def per_class(self) -> list[dict[str, Any]]:
        """Return each class's scores. A score is None if it has no samples to count."""
        counted = (self.true[self.true == self.predicted], self.true, self.predicted)
        sums = (np.bincount(own, minlength=len(self.names)).tolist() for own in counted)
        return [
            {
                "class": name,
                "samples": true,
                "recall": right / true if true else None,
                "precision": right / given if given else None,
                "f1": 2 * right / (true + given) if true else None,
                "recall_interval": of_share(right / true, true) if true else None,
            }
            for name, right, true, given in zip(self.names, *sums, strict=True)
        ]
