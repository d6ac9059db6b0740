"""Chooses the black and white values of deep images (over 8 bits), and converts them to 8 bits."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from l3.core.pixels import PER_FILE, PixelRange

Values = NDArray[Any]
"""An image of (height, width) or (height, width, channels) numbers of any type."""

_WHITES = (1, 255, 1023, 4095, 16383, 65535)
"""The maximum values of floats, and of sensors with 8, 10, 12, 14 and 16 bits."""
_OVERSHOOT = 1.15
"""A resize can take values a little past white."""
_LEAST_USED = 0.25
"""Data that spans less than this of a sensor's range, as thermal frames do, is stretched."""
_SMALLEST_SIDE = 16
_NO_DATA = (-9999, -32767, -32768, -99999)
"""The usual no-data values of maps and scanners. Floats may also use their type's minimum."""
_SATURATED = (32767, 65535)
_OUTLIER_FACTOR = 8
"""A value is an outlier if it would widen the range of the rest this many times."""
_FEW_FRAMES = 10
_FEW_SHADES = 16


class Extent(NamedTuple):
    """An image's minimum and maximum, ignoring faulty pixels and padding."""

    low: float
    high: float


def extent_of(values: Values) -> Extent | None:
    """Return an image's extent, or None if it has no finite value."""
    lows = highs = values
    if min(values.shape[:2]) >= _SMALLEST_SIDE:
        # A value counts if a block of four pixels reaches it, which a hot or dead one does not.
        lows, highs = (
            pick(pick(values[1:, 1:], values[:-1, 1:]), pick(values[1:, :-1], values[:-1, :-1]))
            for pick in (np.maximum, np.minimum)
        )
    if values.dtype.kind == "f":
        lows, highs = lows[np.isfinite(lows)], highs[np.isfinite(highs)]
    if not (lows.size and highs.size):
        return None
    low, high = float(lows.min()), float(highs.max())
    if (low in _NO_DATA or low < -1e30) and high > low:
        low = float(lows[lows > low].min())
    # A few zeros are padding or missing data. Where most pixels are zero, they are the background.
    if low == 0 and 2 * np.count_nonzero(values) > values.size:
        low = float(lows[lows != 0].min())
    if high in _SATURATED and high > low:
        rest = float(highs[highs < high].max())
        high = rest if 0 < _OUTLIER_FACTOR * (rest - low) < high - low else high
    return Extent(min(low, high), max(low, high))


def range_of(extents: Iterable[Extent | None]) -> tuple[float, float] | None:
    """Return the values of black and white for a whole dataset.

    They are a standard sensor range if the data fills enough of one, and otherwise the data's own
    range.
    """
    ends = np.array([extent for extent in extents if extent], np.float64).reshape(-1, 2)
    if not len(ends):
        return None
    low, high = _without_outlier_frames(ends)
    white = max(high, next((white for white in _WHITES if high <= white * _OVERSHOOT), high))
    if low == high:
        return min(low, 0.0), float(white)
    if low >= -high / 10 and high - low >= _LEAST_USED * white:
        return 0.0, float(white)
    # The margin keeps the darkest values apart from padding.
    return low - (high - low) / 16, high


def _without_outlier_frames(ends: NDArray[np.float64]) -> tuple[float, float]:
    """Return the minimum and maximum, ignoring a few frames that would flatten all the others."""
    low, high = float(ends[:, 0].min()), float(ends[:, 1].max())
    shown = ends[ends[:, 0] < ends[:, 1]]
    if not len(shown):
        return low, high
    odd = max(1, len(shown) // 50) if len(shown) >= _FEW_FRAMES else 0
    usual = float(np.sort(shown[:, 0])[odd]), float(np.sort(shown[:, 1])[-1 - odd])
    return usual if _OUTLIER_FACTOR * (usual[1] - usual[0]) < high - low else (low, high)


def is_flat(extents: Iterable[Extent], pixel_range: PixelRange) -> bool:
    """Whether most images keep only a few shades when they are read with a range."""
    spans = [high - low for low, high in extents if high > low]
    if not (spans and isinstance(pixel_range, tuple)):
        return False
    return bool(255 * np.median(spans) < _FEW_SHADES * (pixel_range[1] - pixel_range[0]))


def is_clipped(extent: Extent, pixel_range: PixelRange) -> bool:
    """Whether an image's values exceed a range by more than the width of that range."""
    if not isinstance(pixel_range, tuple):
        return False
    black, white = pixel_range
    return max(extent.high - white, black - extent.low) > white - black


def as_bytes(values: Values, pixel_range: PixelRange) -> NDArray[np.uint8]:
    """Scale values to 0 to 255. If no range is given, it is chosen from this image alone."""
    if values.dtype in (np.uint8, np.bool_):
        return values if values.dtype == np.uint8 else values * np.uint8(255)
    if pixel_range == PER_FILE:
        black, white = 0.0, per_file_white(values)
    else:
        black, white = pixel_range or range_of([extent_of(values)]) or (0.0, 1.0)
    # float32 would round away the low bits of large 32-bit counts.
    precise: Any = np.float64 if values.dtype.kind in "iu" and values.itemsize > 2 else np.float32
    with np.errstate(over="ignore"):
        scaled = (values.astype(precise) - precise(black)) * (255 / (white - black))
    return np.nan_to_num(scaled, posinf=0, neginf=0).clip(0, 255).round().astype(np.uint8)


def per_file_white(values: Values) -> float:
    """Return white as checkpoints of format 1 choose it, by the file's type or its maximum."""
    if values.dtype.kind == "u" and values.dtype.itemsize == 2:
        return 65535
    finite = np.nan_to_num(values, posinf=0, neginf=0)
    low, high = float(finite.min()), float(finite.max())
    if low < -high / 10:
        raise ValueError(f"its values run from {low:g} to {high:g}, so black is not known")
    return usual_white(high)


def usual_white(brightest: float) -> float:
    """Return the first of 1, 255 and 65,535 that holds the brightest value, or nearly does."""
    return max(brightest, 1 if brightest < 2 else 255 if brightest < 300 else 65535)


def ranges_mismatch(own: PixelRange, imposed: PixelRange) -> bool:
    """Whether images with the range `own` would lose most detail in the range `imposed`."""
    if not (isinstance(own, tuple) and isinstance(imposed, tuple)):
        return False
    shared = min(own[1], imposed[1]) - max(own[0], imposed[0])
    return shared < (own[1] - own[0]) / 2 or shared < (imposed[1] - imposed[0]) / 3
