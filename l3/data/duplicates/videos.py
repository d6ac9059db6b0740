"""Finds video frames, which are files that change little by little when sorted by name."""

import re
from collections.abc import Sequence
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from l3.data.duplicates.fingerprints import Fingerprints, Flags, Floats, Numbers, distances

_DIGITS = re.compile(r"\d+")
_TIME = r"\d{4}([-_:.T ]?\d\d){4}"
_FIRST = re.compile(rf"^(?!.*{_TIME}[-_:.\d]*$).*(?<!\d)0*[01]\D*$")
"""A name whose last number is 0 or 1, and is not part of a time."""
_VIDEO_FILE = re.compile(r"[._](mp4|avi|mov|mkv|webm)[-_]+\d+$", re.I)
_HINT = re.compile(rf"frame|vid|clip|cam|{_TIME}", re.I)
_CLIP_FOLDER = re.compile(r"(?<![a-z])(clip|video|vid|seq|sequence)[ _-]*\d[^/]*$", re.I)
_MIN_CLIP = 4
_LAGS = range(3, 8)
_WINDOW = 15
_MIN_FRAMES = 8
_STILL = 0.05
_UNRELATED = 1.25


class Video(NamedTuple):
    frames: Numbers
    """The images in order of time."""
    steps: Floats
    """The distance from each frame to the next."""


def find_videos(
    fingerprints: Fingerprints, images: Numbers, folders: Sequence[str], stems: Sequence[str]
) -> list[Video]:
    """Return the videos among some files. `images` gives each file's row in `fingerprints`."""
    clips: dict[str, list[int]] = {name: [] for name in set(folders) if _CLIP_FOLDER.search(name)}
    for row, folder in enumerate(folders):
        if folder in clips:
            clips[folder].append(row)
    # A folder that is named as a clip is one, however much or little its frames change.
    videos, rest = [], np.ones(len(images), bool)
    for rows in sorted(own for own in clips.values() if len(own) >= _MIN_CLIP):
        frames = images[sorted(rows, key=lambda row: _natural(stems[row]))]
        videos.append(Video(frames, distances(fingerprints, frames, [1])[0]))
        rest[rows] = False
    names = (list(compress(own, rest)) for own in (folders, stems))
    return videos + _find_by_pixels(fingerprints, images[rest], *names)


def _natural(stem: str) -> str:
    """Return a key that sorts 9 before 10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), stem)


def _find_by_pixels(
    fingerprints: Fingerprints, images: Numbers, folders: Sequence[str], stems: Sequence[str]
) -> list[Video]:
    # SciPy takes long to import, and most commands scan nothing.
    from scipy.ndimage import median_filter, uniform_filter1d

    if len(images) < _WINDOW:
        return []
    rows, steps, is_new_folder = _in_order_of_name(fingerprints, images, folders, stems)
    order, stems = images[rows], [stems[row] for row in rows]
    usual = median_filter(steps, _WINDOW, mode="mirror")
    is_declared, is_hinted, is_new_name = _read_names(stems)
    nearest_is_next = _nearest_is_next(fingerprints, order, steps)
    # Pixels show no order where a fixed camera sees little move, or the frames are augmented.
    nearest_is_next[is_declared | (is_hinted & (usual < 2 * _STILL))] = 1
    moving = uniform_filter1d(nearest_is_next, _WINDOW) > 0.45
    jumps = (steps > 4 * usual + 0.2) | (steps > np.maximum(_UNRELATED, 2 * usual))
    is_cut = np.where(is_declared, is_new_name, jumps | (is_new_name & (steps > 1.3 * usual)))
    linked = (moving | (usual < _STILL)) & ~is_cut & ~is_new_folder
    videos = []
    for start, end in np.flatnonzero(np.diff(linked, prepend=False, append=False)).reshape(-1, 2):
        evidence = nearest_is_next[start:end][moving[start:end]]
        is_long = len(evidence) >= max(_MIN_FRAMES - 1, (end - start) / 4)
        # A short run needs stronger evidence, since chance alone gives some order.
        if is_long and evidence.mean() > 0.62 + 0.8 / len(evidence) ** 0.5:
            videos.append(Video(order[start : end + 1], steps[start:end]))
    return videos


def _in_order_of_name(
    fingerprints: Fingerprints, images: Numbers, folders: Sequence[str], stems: Sequence[str]
) -> tuple[list[int], Floats, Flags]:
    """Return the files in order, the distance to each next one, and where the folder changes."""
    keys = list(map(_natural, stems))
    rows = sorted(range(len(keys)), key=keys.__getitem__)
    by_folder = sorted(rows, key=folders.__getitem__)
    [steps], [across] = (distances(fingerprints, images[o], [1]) for o in (by_folder, rows))
    # Each video may have its own folder, or the frames of one may lie in several class folders.
    if across.sum() < steps.sum():
        return rows, across, np.zeros(len(across), bool)
    return by_folder, steps, _changes([folders[row] for row in by_folder])


def _read_names(stems: list[str]) -> tuple[Flags, Flags, Flags]:
    """Return for each step whether the names declare a video, hint at one, or start a new one."""
    declared, hinted, first = (
        np.array([pattern.search(stem) is not None for stem in stems])
        for pattern in (_VIDEO_FILE, _HINT, _FIRST)
    )
    series = [
        _VIDEO_FILE.sub("", stem) if is_declared else _DIGITS.split(stem, 1)[0]
        for stem, is_declared in zip(stems, declared, strict=True)
    ]
    restarts = first[1:] & ~first[:-1]
    return declared[1:] & declared[:-1], hinted[1:] & hinted[:-1], restarts | _changes(series)


def _changes(values: list[str]) -> Flags:
    return np.array([one != other for one, other in pairwise(values)])


def _nearest_is_next(fingerprints: Fingerprints, order: Numbers, steps: Floats) -> Floats:
    """Score each step from 0 to 1 by whether it is shorter than the steps to nearby frames.

    Pictures that are merely alike, such as those of one class or one product, have no such order.
    """
    later, earlier = np.full((2, len(steps)), np.inf, np.float32)
    for lag, lagged in zip(_LAGS, distances(fingerprints, order, _LAGS), strict=True):
        later[: 1 - lag] = np.minimum(later[: 1 - lag], lagged)
        earlier[lag - 1 :] = np.minimum(earlier[lag - 1 :], lagged)
    return np.mean([steps < later, steps < earlier], 0, np.float32)
