"""This encodes values as a model's outputs, and measures their errors. It imports no torch."""

import math
from collections.abc import Mapping

import numpy as np

from l3.data.values import Floats, assumed_turn


class Scales:
    """Outputs hold each plain column scaled to [-1, 1], then the angles' cosines and sines."""

    def __init__(self, ranges: Mapping[str, list[str]], angles: Mapping[str, float | None]) -> None:
        """`angles` gives a full turn in each angle's unit, or None to infer it from the range."""
        self.names = list(ranges)
        self.low, high = np.array(list(ranges.values()), np.float64).T
        self.span = high - self.low
        self.wraps = np.array([name in angles for name in ranges])
        usual = map(assumed_turn, self.low, high)
        self.turn = np.array([angles.get(n) or t for n, t in zip(ranges, usual, strict=True)])
        self.start = np.where(self.low < 0, -self.turn / 2, 0)
        """Predicted angles start here. Like the source's, they run from 0 or are centred on 0."""
        self.width = len(self.names) + int(self.wraps.sum())

    @property
    def turns(self) -> dict[str, float]:
        return {self.names[at]: float(self.turn[at]) for at in np.flatnonzero(self.wraps)}

    def encode(self, values: Floats) -> Floats:
        plain = ((values - self.low) / self.span * 2 - 1)[:, ~self.wraps]
        phases = (values / self.turn * math.tau)[:, self.wraps]
        return np.hstack([plain, np.cos(phases), np.sin(phases)])

    def errors(self, predicted: Floats, true: Floats) -> Floats:
        """Return the absolute errors. An angle's is measured the shorter way round."""
        diffs = predicted - true
        return np.abs(np.where(self.wraps, diffs - self.turn * (diffs / self.turn).round(), diffs))

    @property
    def full_range(self) -> Floats:
        """Each column's range, or an angle's full turn. `nmae` divides errors by it."""
        return np.where(self.wraps, self.turn, self.span)
