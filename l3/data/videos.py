"""Which images are frames of a video: files that, in order of name, change little by little."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from l3.data.fingerprints import Fingerprints, Floats, Numbers, distances

_DIGITS = re.compile(r"\d+")
_LAG = 8
_WINDOW = 15
_GRADUAL = 0.7
"""The largest ratio of the change in one frame to the change in `_LAG` frames."""
_MIN_FRAMES = 8


class Video(NamedTuple):
    frames: Numbers
    """The images in order of time."""
    steps: Floats
    """The distance from each frame to the next."""


def find_videos(
    fingerprints: Fingerprints, images: Sequence[int], folders: Sequence[str], stems: Sequence[str]
) -> list[Video]:
    """The videos among some files, for each of which `images` gives a row of `fingerprints`."""
    if len(images) < 2 * _LAG:
        return []
    keys = [_DIGITS.sub(lambda digits: digits[0].zfill(20), stem) for stem in stems]
    by_name = sorted(range(len(keys)), key=keys.__getitem__)
    # Each video may have its own folder, or the frames of one may lie in several class folders.
    orders = [np.asarray(images)[o] for o in (by_name, sorted(by_name, key=folders.__getitem__))]
    steps, order = min(
        ((distances(fingerprints, order[:-1], order[1:]), order) for order in orders),
        key=lambda tried: tried[0].sum(),
    )
    lagged = distances(fingerprints, order[:-_LAG], order[_LAG:])
    unknown = np.full(_LAG - 1, np.inf, np.float32)
    # The nearer of the two directions: the other may lie in the next class or video.
    far = np.minimum(np.concatenate([lagged, unknown]), np.concatenate([unknown, lagged]))
    gradual = _local_median(steps / np.maximum(far, 1e-6) + (far == 0)) < _GRADUAL
    usual = _local_median(steps)
    linked = (gradual | (usual < 0.05)) & (steps < np.minimum(4 * usual + 0.2, 1.2))
    starts, ends = np.flatnonzero(np.diff(linked, prepend=False, append=False)).reshape(-1, 2).T
    return [
        Video(order[start : end + 1], steps[start:end])
        for start, end in zip(starts, ends, strict=True)
        if end - start + 1 >= _MIN_FRAMES and gradual[start:end].mean() > 0.25
    ]


def _local_median(values: Floats) -> Floats:
    from scipy.ndimage import median_filter

    return median_filter(values, _WINDOW, mode="mirror")
