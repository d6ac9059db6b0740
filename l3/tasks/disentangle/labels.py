"""This reads each image's factors, and the pairs of images that differ in two of them."""

from collections.abc import Collection
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from l3.data.dataset import Dataset
from l3.data.index import BLANK
from l3.data.labels import Labels, columns_of, factor_levels, fully_labelled
from l3.data.levels import places_in
from l3.errors import InvalidDataset

MIN_PAIRS = 2
MAX_IMAGES_PER_DERIVED_PAIR = 20
_PARTNERS = 4
_MAX_DERIVED_PAIRS = 4_000_000


def read_factors(dataset: Dataset, *, training: bool, learnt: Collection[str] = ()) -> Labels:
    """Training needs pairs, and scoring needs factor columns: at least those that were `learnt`."""
    levels, codes = factor_levels(dataset, training, learnt)
    if training:
        rows = np.arange(len(dataset))
        return Labels(rows, levels, codes, dataset.index.content, _training_pairs(dataset, codes))
    if not any(len(values) > 1 for values in levels.values()):
        raise InvalidDataset(
            "Scoring disentangle needs a column in metadata.csv for each factor, with values that "
            f"vary. {columns_of(dataset)}"
        )
    return fully_labelled(dataset, levels, codes)


def _training_pairs(dataset: Dataset, codes: NDArray[np.int32]) -> NDArray[np.int64]:
    index = dataset.index
    rows = np.array(dataset.by_content(range(len(dataset)), held_out=False), np.int64)
    if index.has_pairs:
        pairs = places_in(index.content[rows], index.pairs)
        pairs = pairs[(pairs != BLANK).all(axis=1)]
        if len(pairs) < MIN_PAIRS:
            raise InvalidDataset(
                f"Of the {len(index.pairs)} pairs in pairs.csv, {len(pairs)} have neither image "
                f"held out, and disentangle needs at least {MIN_PAIRS}. Give more pairs."
            )
        return rows[pairs]
    if codes.shape[1] < 2:
        raise InvalidDataset(
            "disentangle trains on pairs of images that differ in two factors. Give pairs.csv, or "
            f"at least two factor columns in metadata.csv. {columns_of(dataset)}"
        )
    rows = rows[(codes[rows] != BLANK).all(axis=1)]
    pairs = _derive_pairs(codes[rows])
    needed = max(MIN_PAIRS, len(rows) // MAX_IMAGES_PER_DERIVED_PAIR)
    if len(pairs) < needed:
        raise InvalidDataset(
            f"Among {len(rows)} training images, {len(pairs)} pairs differ in exactly two factors, "
            f"and disentangle needs at least {needed}. Give pairs.csv or more images, and remove "
            f"any column that is not a factor. {columns_of(dataset)}"
        )
    return rows[pairs]


def _derive_pairs(codes: NDArray[np.int32]) -> NDArray[np.int64]:
    """Pair each image with a few that differ from it in exactly two factors.

    Rows come in order of digest, so those partners are random ones.
    """
    # Random 64-bit weights turn "agree in the others" into one comparison.
    weights = np.random.default_rng(0).integers(2**63, size=codes.shape[1], dtype=np.uint64) * 2 + 1
    terms = codes.astype(np.uint64) * weights
    totals = terms.sum(axis=1)
    choices = list(combinations(range(codes.shape[1]), 2))
    found = []
    for first, second in choices:
        others = totals - terms[:, first] - terms[:, second]
        order = np.argsort(others, kind="stable")
        for gap in range(1, _PARTNERS + 1):
            pairs = np.stack([order[:-gap], order[gap:]], axis=1)
            pairs = pairs[others[pairs[:, 0]] == others[pairs[:, 1]]]
            pairs = pairs[(codes[pairs[:, 0]] != codes[pairs[:, 1]]).sum(axis=1) == 2]
            share = max(1, _MAX_DERIVED_PAIRS // (len(choices) * _PARTNERS))
            found.append(pairs[:: len(pairs) // share + 1].copy())
    return np.concatenate(found)
