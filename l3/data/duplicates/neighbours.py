"""Finds each image's nearest neighbours under any flip or quarter turn, in about linear time."""

from collections.abc import Iterator

import numpy as np

from l3.data.duplicates.fingerprints import ORDERS, SIDE, Fingerprints, Floats, Numbers, thumbnails

_FREQUENCIES = 6
_TREES = 6
_COMPARISONS = 2**24
"""How many pairs a tree compares, unless its leaves would then be under `_MIN_LEAF`."""
_MIN_LEAF = 256
_BATCH = 128


def nearest(fingerprints: Fingerprints, count: int) -> Numbers:
    """Return for each image the rows of the `count` most similar others, the most similar first."""
    spectra = _spectra(fingerprints)
    neighbours = np.full((len(spectra), count), -1, np.int32)
    likeness = np.full(neighbours.shape, -2, np.float32)
    for leaf in _leaves(spectra):
        turned = (spectra[leaf] @ _TURNS).transpose(0, 2, 1)
        for start in range(0, len(leaf), _BATCH):
            rows = leaf[start : start + _BATCH]
            alike = (spectra[rows] @ turned).max(0)
            alike[np.arange(len(rows)), start + np.arange(len(rows))] = -3
            best = np.argpartition(alike, -count, 1)[:, -count:]
            alike, found = np.take_along_axis(alike, best, 1), leaf[best].astype(np.int32)
            alike[(found[:, :, None] == neighbours[rows, None]).any(2)] = -3
            alike, found = np.hstack([likeness[rows], alike]), np.hstack([neighbours[rows], found])
            best = np.argsort(-alike, 1)[:, :count]
            likeness[rows] = np.take_along_axis(alike, best, 1)
            neighbours[rows] = np.take_along_axis(found, best, 1)
    return neighbours.astype(np.int64)


def _spectra(fingerprints: Fingerprints) -> Floats:
    """Return unit vectors of the thumbnails' lowest frequencies, which a crop changes least."""
    frequency = np.hypot(*np.divmod(np.arange(_FREQUENCIES**2), _FREQUENCIES))
    # The very lowest are strong in every picture, and would hide the others.
    basis = (_BASIS.T * np.exp(0.2 * frequency)).astype(np.float32)
    parts = np.array_split(fingerprints, len(fingerprints) // 1024 + 1)
    spectra = np.concatenate([thumbnails(part)[0].reshape(len(part), -1) @ basis for part in parts])
    return spectra / np.maximum(np.linalg.norm(spectra, axis=1, keepdims=True), 1e-6)


def _leaves(spectra: Floats) -> Iterator[Numbers]:
    """Yield sets of similar images to compare in full: the leaves of random projection trees."""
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
            own = keys[node]
            one, other = own[random.integers(len(node), size=2)]
            nodes += np.array_split(node[np.argsort(own @ (one - other))], 2)


def _cosine_basis() -> Floats:
    cosines = np.cos(np.outer(np.arange(_FREQUENCIES), np.arange(SIDE) + 0.5) * np.pi / SIDE)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    return np.kron(cosines, cosines).astype(np.float32)


_BASIS = _cosine_basis()
_TURNS = np.stack([(_BASIS[:, order[: SIDE**2]] @ _BASIS.T).round() for order in ORDERS])
"""What each flip and quarter turn does to a spectrum."""
