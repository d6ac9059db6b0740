"""Fingerprints, which are tiny thumbnails of images, and the distances between them.

A distance is the root mean square difference of two thumbnails that have unit variance. It is
about 0.05 for a resized copy, and 1.4 for unrelated pictures.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 16
_COLOUR_SIDE = 4
FINGERPRINT_BYTES = SIDE**2 + 2 * _COLOUR_SIDE**2
_SAMPLED_SIDE = 256
_GREY_AND_COLOUR = np.array([[0.299, 0.587, 0.114], [0.5, -0.5, 0], [0.25, 0.25, -0.5]], np.float32)
_COLOUR_WEIGHT = 0.6
_BATCH = 256
_GIVE_UP_DISTANCES = 0.55, 0.35, 0
"""After each step of alignment, a pair that is further apart than this is given up."""
_SHIFT_COST = 0.07
"""A crop costs a little, so that a plain copy is nearer than the next frame of a pan."""
_RIDGE = 1e-3
_MAX_SHIFT = 1.25
"""How far alignment may move an edge of each thumbnail, in its pixels."""
_ALONG = np.linspace(0, 1, SIDE - 2, dtype=np.float32)

Fingerprints = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float32]
Numbers = NDArray[np.int64]


def fingerprint(image: Image.Image) -> Fingerprints:
    """Return `FINGERPRINT_BYTES` bytes for an image in any mode. A blank image gives zeros.

    They hold a grey thumbnail, stretched to its own range, and a coarser one of the colour.
    """
    # Sampling first makes the cost the same for a photograph of any size.
    size = min(image.width, _SAMPLED_SIDE), min(image.height, _SAMPLED_SIDE)
    if size != image.size:
        image = image.resize(size, Image.Resampling.NEAREST)
    if image.mode == "F" or image.mode.startswith("I"):
        image = Image.fromarray(np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0))
    elif image.has_transparency_data:
        white = Image.new("RGBA", size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    elif image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    small = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=4))
    planes = _GREY_AND_COLOUR @ small.reshape(-1, 3).T if small.ndim == 3 else small.reshape(1, -1)
    grey = planes[0].astype(np.float64) - planes[0].min()
    result = np.zeros(FINGERPRINT_BYTES, np.uint8)
    if span := grey.max():
        result[: SIDE**2] = grey * (255 / span) + 0.5
        if len(planes) > 1:
            cell = SIDE // _COLOUR_SIDE
            colour = planes[1:].reshape(2, _COLOUR_SIDE, cell, _COLOUR_SIDE, cell).mean((2, 4))
            result[SIDE**2 :].view(np.int8)[:] = (colour.ravel() * 127 / span).clip(-127, 127)
    return result


def thumbnails(fingerprints: Fingerprints) -> tuple[Floats, Floats]:
    """Return (N, 16, 16) grey thumbnails with zero mean and unit variance, and (N, 32) colours."""
    grey = fingerprints[:, : SIDE**2].astype(np.float32)
    grey -= grey.mean(1, keepdims=True)
    spread = np.maximum(_rms(grey), 1)[:, None]
    colour = fingerprints[:, SIDE**2 :].view(np.int8) * (2 * _COLOUR_WEIGHT / spread)
    grey /= spread
    return grey.reshape(-1, SIDE, SIDE), colour.astype(np.float32, copy=False)


def is_plain(fingerprints: Fingerprints) -> Flags:
    """Return for each image whether most of it has one shade."""
    parts = np.array_split(fingerprints[:, : SIDE**2], len(fingerprints) // 4096 + 1)
    ordered = (np.sort(part, 1, kind="stable") for part in parts)
    most = SIDE**2 * 2 // 3
    return np.concatenate([(part[:, most:] - part[:, :-most]).min(1) <= 16 for part in ordered])


def _orders() -> Numbers:
    """Return the permutation of a fingerprint's bytes for each flip and quarter turn."""
    grey, colour = np.split(np.arange(FINGERPRINT_BYTES), [SIDE**2])
    grids = grey.reshape(SIDE, SIDE), *colour.reshape(2, _COLOUR_SIDE, _COLOUR_SIDE)
    return np.array(
        [
            np.concatenate([np.rot90(grid.T if flip else grid, turns).ravel() for grid in grids])
            for flip in (False, True)
            for turns in range(4)
        ]
    )


ORDERS = _orders()


def distances(fingerprints: Fingerprints, order: Numbers, lags: Sequence[int]) -> list[Floats]:
    """Return for each lag the unaligned distance from each image to the one that much later."""
    result = np.empty((len(lags), len(order)), np.float32)
    for start in range(0, len(order), _BATCH):
        grey, colour = thumbnails(fingerprints[order[start : start + _BATCH + max(lags)]])
        both = np.hstack([grey.reshape(len(grey), -1) / SIDE, colour / colour.shape[1] ** 0.5])
        for row, lag in zip(result, lags, strict=True):
            change = both[lag:] - both[:-lag]
            row[start : start + len(change)] = np.sqrt(np.vecdot(change, change))
    return [row[:-lag] for row, lag in zip(result, lags, strict=True)]


def aligned_distances(fingerprints: Fingerprints, first: Numbers, second: Numbers) -> Floats:
    """Return each pair's distance after matching flips, quarter turns, crops and tones."""
    result = np.empty(len(first), np.float32)
    for start in range(0, len(first), _BATCH):
        part = slice(start, start + _BATCH)
        a, a_colour = thumbnails(fingerprints[first[part]])
        others = fingerprints[second[part]]
        turned = np.take(others, ORDERS[:, : SIDE**2], axis=1).astype(np.float32)
        best = (turned @ a.reshape(len(a), -1, 1)).argmax(1)[:, 0]
        b, b_colour = thumbnails(np.take_along_axis(others, ORDERS[best], 1))
        grey, shift = _aligned(a, b)
        # The colours are too coarse to align, so a crop accounts for part of their difference.
        cells = (a_colour + b_colour).reshape(len(a), 2, _COLOUR_SIDE, _COLOUR_SIDE)
        excused = shift * np.hypot(_rms(np.diff(cells, axis=2)), _rms(np.diff(cells, axis=3))) / 4
        colour = np.maximum(_rms(a_colour - b_colour) - excused, 0)
        result[part] = np.linalg.norm([grey, colour, _SHIFT_COST * shift], axis=0)
    return result


def _aligned(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Align pairs by Lucas-Kanade steps on a crop's four edges.

    Return the remaining distance, and how far the edges moved.
    """
    result, rows = np.empty(len(a), np.float32), np.arange(len(a))
    shifts = np.zeros((len(a), 2, 2), np.float32)
    for hopeless in _GIVE_UP_DISTANCES:
        moved = _resampled(a[rows], -shifts[rows]), _resampled(b[rows], shifts[rows])
        step, result[rows] = _alignment_step(*moved)
        shifts[rows] = (shifts[rows] + step).clip(-_MAX_SHIFT, _MAX_SHIFT)
        rows = rows[(result[rows] < hopeless) & (np.abs(step).max((1, 2)) > 0.15)]
        if not len(rows):
            break
    return result, _rms(shifts)


def _alignment_step(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Return the edge shifts that best explain a difference, and the distance that remains.

    The fit also allows for a slight rotation and a tone curve.
    """
    both, x, y = (a + b) / 2, _ALONG, _ALONG[:, None]
    down = both[:, 2:, 1:-1] - both[:, :-2, 1:-1]
    across = both[:, 1:-1, 2:] - both[:, 1:-1, :-2]
    tone, difference = both[:, 1:-1, 1:-1].copy(), (a - b)[:, 1:-1, 1:-1]
    edges = down * (1 - y), down * y, across * (1 - x), across * x
    turn = down * (x - 0.5) - across * (y - 0.5)
    terms = np.stack([*edges, turn, np.ones_like(tone), tone, tone * tone, difference], 1)
    terms = terms.reshape(len(a), terms.shape[1], -1)
    products = terms @ terms.transpose(0, 2, 1) / terms.shape[2]
    # The ridge keeps each change small, and the system solvable.
    system = products[:, :-1, :-1] + _RIDGE * np.eye(terms.shape[1] - 1, dtype=np.float32)
    step = np.linalg.solve(system, products[:, :-1, -1:])[..., 0]
    left = products[:, -1, -1] - (step * products[:, :-1, -1]).sum(1)
    distance = np.sqrt(np.maximum(left, 0) / np.maximum(tone.var((1, 2)), 1e-3))
    return step[:, :4].reshape(-1, 2, 2), distance


def _resampled(grey: Floats, shifts: Floats) -> Floats:
    """Resample thumbnails with their (top, bottom) and (left, right) edges moved by `shifts`."""
    pixels = np.arange(SIDE, dtype=np.float32)
    places = pixels + shifts[..., :1] + np.diff(shifts) * (pixels - 1) / (SIDE - 3)
    weights = _WEIGHTS[(places.clip(0, SIDE - 1) * _SUBPIXELS + 0.5).astype(np.intp)]
    return weights[:, 0] @ grey @ weights[:, 1].transpose(0, 2, 1)


def _interpolation_weights() -> Floats:
    """Return Gaussian weights for each subpixel position. Unlike linear ones, they blur evenly."""
    places = np.arange((SIDE - 1) * _SUBPIXELS + 1) / _SUBPIXELS
    weights = np.exp(-0.5 * ((places[:, None] - np.arange(SIDE)) / 0.55) ** 2)
    weights[weights < 1e-4] = 0
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


_SUBPIXELS = 32
_WEIGHTS = _interpolation_weights()


def _rms(values: Floats) -> Floats:
    flat = values.reshape(len(values), -1)
    return np.sqrt(np.einsum("ij,ij->i", flat, flat) / flat.shape[1])
