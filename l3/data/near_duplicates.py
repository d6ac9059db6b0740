"""Which images are copies of one picture: resized, saved anew, cropped a little, flipped or turned.

Two images are near-duplicates if they are close, and also much closer than either is to the rest.
The second test keeps apart images that all look alike by nature, such as solar cells or renders.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from l3.data.fingerprints import (
    FINGERPRINT_BYTES,
    ORDERS,
    ORIENTATIONS,
    SIDE,
    Fingerprints,
    Floats,
    Numbers,
    aligned_distances,
    fingerprint,
    thumbnails,
)

__all__ = ["FINGERPRINT_BYTES", "Pairs", "fingerprint", "near", "near_pairs"]

_CLOSE = 0.2
_CLOSER = 0.4
"""The largest ratio of a pair's distance to the distance from either image to the rest."""
_CANDIDATES = 6
_NEIGHBOURS = 20
_REFERENCES = 3
_FREQUENCIES = 6
_TREES = 3
_COMPARISONS = 2**24
_MIN_LEAF = 128


class Pairs(NamedTuple):
    """Pairs of near-duplicates, as rows of the fingerprints."""

    first: Numbers
    second: Numbers
    distance: Floats
    ratio: Floats


def near(a: Fingerprints, b: Fingerprints) -> NDArray[np.bool_]:
    """For each fingerprint of `a`, whether `b` has a near-duplicate of it."""
    first, second, _, _ = near_pairs(np.concatenate([a, b]))
    found = np.zeros(len(a), bool)
    found[first[(first < len(a)) & (second >= len(a))]] = True
    return found


def near_pairs(fingerprints: Fingerprints) -> Pairs:
    """The pairs of near-duplicates, each once and with its lower row first."""
    rows = np.flatnonzero(fingerprints.any(1))
    if len(rows) < 2 + _REFERENCES:
        return Pairs(rows[:0], rows[:0], np.zeros(0, np.float32), np.zeros(0, np.float32))
    fingerprints = fingerprints[rows]
    count = min(_NEIGHBOURS, max(len(rows) // 8, 4) + _REFERENCES, len(rows) - 1)
    neighbours, turns, likeness = _nearest(fingerprints, count)

    tried = min(_CANDIDATES, count - _REFERENCES)
    first, rank = np.nonzero(likeness[:, :tried] > 0.7)
    second = neighbours[first, rank]
    _, once = np.unique(np.minimum(first, second) * len(rows) + np.maximum(first, second), True)
    first, second, rank = first[once], second[once], rank[once]
    distance = aligned_distances(fingerprints, first, second, turns[first, rank])
    first, second, distance = (part[distance < _CLOSE] for part in (first, second, distance))

    paired, rest = np.union1d(first, second), np.zeros(len(rows), np.float32)
    far = (part[paired, -_REFERENCES:].ravel() for part in (neighbours, turns))
    to_rest = aligned_distances(fingerprints, paired.repeat(_REFERENCES), *far)
    rest[paired] = to_rest.reshape(-1, _REFERENCES).min(1)
    ratio = distance / np.maximum(np.minimum(rest[first], rest[second]), 1e-6)
    kept = ratio < _CLOSER
    first, second = np.sort(rows[np.stack([first, second])[:, kept]], 0)
    return Pairs(first, second, distance[kept], ratio[kept])


def _nearest(fingerprints: Fingerprints, count: int) -> tuple[Numbers, Numbers, Floats]:
    """Each image's `count` most similar others, their best orientations, and the correlations."""
    total = len(fingerprints)
    cosines = np.cos(np.outer(np.arange(_FREQUENCIES), np.arange(SIDE) + 0.5) * np.pi / SIDE)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    basis = np.kron(cosines, cosines).astype(np.float32)
    turning = np.stack([basis[:, order[: SIDE**2]].T for order in ORDERS])
    turning = (basis @ turning).round().transpose(0, 2, 1)
    spectra = np.concatenate(
        [
            thumbnails(fingerprints[start : start + 4096])[0].reshape(-1, SIDE**2) @ basis.T
            for start in range(0, total, 4096)
        ]
    )
    spectra /= np.maximum(np.linalg.norm(spectra, axis=1, keepdims=True), 1e-6)

    neighbours = np.full((total, count), -1, np.int64)
    likeness = np.full((total, count), -2, np.float32)
    for leaf in _leaves(spectra):
        turned = (spectra[leaf] @ turning).transpose(0, 2, 1)
        for start in range(0, len(leaf), 128):
            rows = leaf[start : start + 128]
            alike = (spectra[rows] @ turned).max(0)
            alike[np.arange(len(rows)), start + np.arange(len(rows))] = -3
            best = np.argpartition(alike, -count, 1)[:, -count:]
            alike, found = np.take_along_axis(alike, best, 1), leaf[best]
            alike[(found[:, :, None] == neighbours[rows, None]).any(2)] = -3
            alike, found = np.hstack([likeness[rows], alike]), np.hstack([neighbours[rows], found])
            best = np.argsort(-alike, 1)[:, :count]
            likeness[rows] = np.take_along_axis(alike, best, 1)
            neighbours[rows] = np.take_along_axis(found, best, 1)
    turns = np.empty_like(neighbours)
    for start in range(0, total, 1024):
        part = slice(start, start + 1024)
        back = (spectra[part] @ turning.transpose(0, 2, 1)).transpose(1, 2, 0)
        turns[part] = (spectra[neighbours[part]] @ back).argmax(2)
    assert turning.shape[0] == ORIENTATIONS
    return neighbours, turns, likeness


def _leaves(spectra: Floats) -> Iterator[Numbers]:
    """Sets of similar images to compare in full: the leaves of random projection trees."""
    total = len(spectra)
    if total**2 <= _TREES * _COMPARISONS:
        yield np.arange(total)
        return
    # A flip changes the signs of a spectrum, and a quarter turn transposes it.
    sizes = np.abs(spectra).reshape(total, _FREQUENCIES, _FREQUENCIES)
    keys = (sizes + sizes.transpose(0, 2, 1))[:, *np.triu_indices(_FREQUENCIES)]
    random = np.random.default_rng(0)
    nodes = [np.arange(total)] * _TREES
    while nodes:
        node = nodes.pop()
        if len(node) <= max(_MIN_LEAF, _COMPARISONS // total):
            yield node
        else:
            one, other = keys[random.choice(node, 2, replace=False)]
            nodes += np.array_split(node[np.argsort(keys[node] @ (one - other))], 2)
