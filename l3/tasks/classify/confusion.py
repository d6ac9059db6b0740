"""This holds a confusion matrix, and gives the scores of each class. It imports no torch."""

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
    counts: NDArray[np.int64]
    """There is a row for each true class, and a column for each of the model's classes."""

    @property
    def warnings(self) -> list[str]:
        known, unknown = self.names[: self.counts.shape[1]], self.names[self.counts.shape[1] :]
        lacking = [name for name, row in zip(known, self.counts, strict=False) if not row.any()]
        hints = "".join(
            f" If {name!r} is its {near!r}, rename it."
            for name in unknown[:MOST_HINTS]
            for near in get_close_matches(name, lacking, n=1, cutoff=0.65)
        )
        text = f"The model has no class named {listed(unknown)}: those images count as wrong."
        return [text + hints] if unknown else []

    def per_class(self) -> list[dict[str, Any]]:
        """Return each class's scores. A score is None if it has no samples to count."""
        unknown = (0, len(self.names) - self.counts.shape[1])
        square = np.pad(self.counts, ((0, 0), unknown))
        sums = (square.diagonal().tolist(), square.sum(1).tolist(), square.sum(0).tolist())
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
