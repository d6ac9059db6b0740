"""Finds copies of one picture that were resized, re-encoded, slightly cropped, flipped or turned.

Two images are near-duplicates if they are close, and also much closer than either is to the rest.
The second test keeps apart images that all look alike by nature, such as solar cells or renders.
"""

from typing import NamedTuple

import numpy as np

from l3.data.duplicates.fingerprints import (
    FINGERPRINT_BYTES,
    Fingerprints,
    Flags,
    Floats,
    Numbers,
    aligned_distances,
    fingerprint,
    is_plain,
)
from l3.data.duplicates.neighbours import nearest

__all__ = ["FINGERPRINT_BYTES", "Pairs", "components", "fingerprint", "near", "near_pairs"]

_CLOSE = 0.22
_GAP = 0.6
"""The largest ratio of the distance to an image's last copy to the distance to the next image."""
_CLOSER = 0.4
"""The largest ratio of the distance between two neighbours to their distance from the rest."""
_SHARE, _PLAIN_SHARE = 1 / 5, 1 / 16
"""The largest share of a dataset that may be copies of one picture, and of one plain picture."""
_FEW, _MAX_COPIES = 4, 32
_NEIGHBOURS = 24
_ALIGNMENTS = 200_000
"""The budget of pair alignments. In a large dataset, only the likeliest pairs are tried."""


class Pairs(NamedTuple):
    """Pairs of near-duplicates."""

    rows: Numbers
    """The fingerprints' rows, of shape (2, N), with the lower row first."""
    distance: Floats
    is_copy: Flags
    """Whether a gap in distance separates the pair from other images.

    If not, they are only neighbours, as the frames of a video are.
    """
    is_closest: Flags
    """Whether the pair is a copy that comes before the first gap for both of its images."""


def near(a: Fingerprints, b: Fingerprints) -> Flags:
    """Return for each fingerprint in `a` whether `b` has a near-duplicate of it.

    Every copy counts. Mere neighbours count, nearest first, for at most a quarter of `a`, because
    frames sampled from all along a video would have most of that video as neighbours.
    """
    (first, second), distance, is_copy, _ = near_pairs(np.concatenate([a, b]))
    across = (first < len(a)) & (second >= len(a))
    to_b = np.full(len(a), np.inf, np.float32)
    np.minimum.at(to_b, first[across], distance[across])
    found = np.isin(np.arange(len(a)), first[across & is_copy])
    beside = np.flatnonzero(np.isfinite(to_b) & ~found)
    found[beside[np.argsort(to_b[beside], kind="stable")[: (~found).sum() // 4]]] = True
    return found


def near_pairs(fingerprints: Fingerprints) -> Pairs:
    """Return the pairs of near-duplicates. A blank image is never in a pair."""
    rows = np.flatnonzero(fingerprints.any(1))
    if len(rows) < 3:
        none = np.zeros(0, bool)
        return Pairs(np.zeros((2, 0), np.int64), np.zeros(0, np.float32), none, none)
    fingerprints = fingerprints[rows]
    pairs, distance, rest = _measured(fingerprints)
    # A large cluster is a kind of picture, not copies. Plain pictures also match by chance.
    share = np.where(is_plain(fingerprints), _PLAIN_SHARE, _SHARE)
    most = np.clip(share * len(rows), _FEW, _MAX_COPIES)

    def within(reach: Floats) -> Flags:
        joined = distance <= reach[pairs].min(0)
        sets = components(len(rows), pairs[:, joined])
        return joined & ~np.isin(sets, sets[np.bincount(sets)[sets] > most])[pairs[0]]

    is_closest, is_copy = map(within, _gaps(len(rows), pairs, distance))
    is_copy |= is_closest
    kept = is_copy | (distance < np.minimum(_CLOSE, _CLOSER * rest[pairs].min(0)))
    return Pairs(rows[pairs[:, kept]], distance[kept], is_copy[kept], is_closest[kept])


def _gaps(count: int, pairs: Numbers, distance: Floats) -> Floats:
    """Return the distances at which each image's first and last gap begin, or NaN for no gap."""
    images, lengths = pairs.ravel(), np.tile(distance, 2)
    order = np.lexsort((lengths, images))
    images, lengths = images[order], lengths[order]
    is_gap = (lengths[:-1] < np.minimum(_CLOSE, _GAP * lengths[1:])) & (np.diff(images) == 0)
    reaches = np.full((2, count), np.nan, np.float32)
    for reach, extreme in zip(reaches, (np.fmin, np.fmax), strict=True):
        extreme.at(reach, images[:-1][is_gap], lengths[:-1][is_gap])
    return reaches


def components(count: int, pairs: Numbers) -> Numbers:
    """Label each of `count` images with the lowest row that the (2, N) pairs connect it to."""
    if not pairs.size:
        return np.arange(count)
    # SciPy takes long to import, and most commands have nothing to connect.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
    numbers = connected_components(graph, directed=False)[1]
    return np.unique(numbers, return_index=True)[1][numbers]


def _measured(fingerprints: Fingerprints) -> tuple[Numbers, Floats, Floats]:
    """Return candidate pairs, their distances, and each image's typical distance from the rest."""
    total = len(fingerprints)
    # The rest must begin within an image's own class, or that class would pass for its copies.
    count = min(
        _NEIGHBOURS if total < 20_000 else _NEIGHBOURS // 2, max(total // 6, 4) + 1, total - 1
    )
    neighbours = nearest(fingerprints, count)
    table = np.full(neighbours.shape, np.nan, np.float32)
    rows, start, end = np.arange(total), 0, max(1, _ALIGNMENTS // total)
    while len(rows) and start < count:
        others = neighbours[rows, start:end]
        found = aligned_distances(fingerprints, rows.repeat(others.shape[1]), others.ravel())
        table[rows, start:end] = found.reshape(others.shape)
        # An image that has a close neighbour needs a few that are not, to show the gap.
        rows = rows[(table[rows] < _CLOSE).any(1) & ((table[rows] >= _CLOSE).sum(1) < 2)]
        start, end = end, end + 2
    first, rank = np.nonzero(~np.isnan(table))
    pairs = np.sort([first, neighbours[first, rank]], 0)
    _, once = np.unique(pairs[0] * total + pairs[1], return_index=True)
    ordered = np.sort(table, 1)
    rest = ordered[np.arange(total), (np.bincount(first) - 1) * 2 // 3]
    return pairs[:, once], table[first, rank][once], rest
