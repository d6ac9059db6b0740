"""This encodes factors as latents: a number lies in [-1, 1], and a name is one-hot."""

from collections.abc import Mapping
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from l3.core.settings import unknown
from l3.data.formats.tables import as_number, column_name
from l3.data.labels import Labels, numbers_of
from l3.errors import InvalidSettings
from l3.tasks.entry import Value

Floats = NDArray[np.float64]


class Concepts:
    """This maps between factors and latents. A factor is identified by its position in `levels`."""

    def __init__(self, levels: dict[str, list[str]]) -> None:
        self.levels = levels
        self.names = list(levels)
        self.numbers = [numbers_of(values) for values in levels.values()]
        """These are each factor's levels in rising order, or None if they are names."""
        self._points = [
            np.eye(len(values)) if numbers is None else _to_unit(numbers, numbers)[:, None]
            for values, numbers in zip(levels.values(), self.numbers, strict=True)
        ]
        borders = [0, *accumulate(points.shape[1] for points in self._points)]
        self.spans = [slice(*pair) for pair in pairwise(borders)]
        self.width = borders[-1]

    def encode(self, labels: Labels) -> Floats:
        """Return the (N, width) latents of labels that have exactly these levels."""
        return np.hstack([points[labels.codes[:, at]] for at, points in enumerate(self._points)])

    def scalar(self, latents: Floats, factor: int) -> Floats:
        """Return a factor as one number for each row: its latent, or the likeliest name's index."""
        own = latents[:, self.spans[factor]]
        return own.argmax(axis=1).astype(float) if self.numbers[factor] is None else own[:, 0]

    def nearest_latents(self, latents: Floats, factor: int) -> Floats:
        return self._points[factor][self._nearest_level(latents, factor)]

    def decode(self, latents: Floats) -> list[dict[str, Value]]:
        """Return each factor's nearest level, for each row."""
        columns: list[list[Value]] = []
        for factor, (name, numbers) in enumerate(zip(self.names, self.numbers, strict=True)):
            places = self._nearest_level(latents, factor)
            if numbers is None:
                columns.append([self.levels[name][place] for place in places])
            else:
                columns.append([_plain(number) for number in numbers[places].tolist()])
        return [dict(zip(self.names, row, strict=True)) for row in zip(*columns, strict=True)]

    def _nearest_level(self, latents: Floats, factor: int) -> NDArray[np.int64]:
        read, units = self.scalar(latents, factor), self._points[factor][:, 0]
        if self.numbers[factor] is None:
            return read.astype(np.int64)
        return np.searchsorted((units[1:] + units[:-1]) / 2, read)

    def settings(self, given: Mapping[str, Value]) -> dict[int, tuple[Value, Floats]]:
        """Return the value and the latents that an intervention sets, by factor."""
        chosen: dict[int, tuple[Value, Floats]] = {}
        for written, value in given.items():
            if (name := column_name(written)) not in self.levels:
                raise unknown("factor", written, self.names)
            factor, text = self.names.index(name), str(value).strip()
            text = text.lower() if isinstance(value, bool) else text
            if factor in chosen:
                raise InvalidSettings(f"The factor {name!r} is set twice. Give one value.")
            if (numbers := self.numbers[factor]) is None:
                if text not in self.levels[name]:
                    raise unknown(name, text, self.levels[name])
                chosen[factor] = text, self._points[factor][self.levels[name].index(text)]
            elif (number := as_number(text)) is not None and numbers[0] <= number <= numbers[-1]:
                chosen[factor] = _plain(number), _to_unit(np.array([number]), numbers)
            else:
                raise InvalidSettings(
                    f"The factor {name!r} cannot be set to {text!r}. Give a number from "
                    f"{numbers[0]:g} to {numbers[-1]:g}, which is the source's range."
                )
        return chosen


def _to_unit(values: Floats, levels: Floats) -> Floats:
    return (values - levels[0]) / (levels[-1] - levels[0]) * 2 - 1


def _plain(number: float) -> int | float:
    return int(number) if number.is_integer() else number
