"""This reads each image's factors, and the true graph where a dataset has one."""

from collections.abc import Collection
from dataclasses import replace

from l3.data.dataset import Dataset
from l3.data.labels import Labels, columns_of, factor_levels, fully_labelled, not_held_out
from l3.errors import InvalidDataset

MAX_CAUSAL_FACTORS = 16
MIN_CAUSAL_IMAGES = 10


def read_causal_factors(
    dataset: Dataset, *, training: bool, learnt: Collection[str] = ()
) -> Labels:
    """Read the labels of the images that have every factor."""
    levels, codes = factor_levels(dataset, training, learnt)
    if not 2 <= len(levels) <= MAX_CAUSAL_FACTORS:
        raise InvalidDataset(
            f"causal needs 2 to {MAX_CAUSAL_FACTORS} factor columns in metadata.csv, with values "
            f"that vary, and found {len(levels)}. {columns_of(dataset)}"
        )
    labels = fully_labelled(dataset, levels, codes)
    if not training:
        return replace(labels, graph=dataset.index.graph)
    if (count := len(not_held_out(dataset, labels))) < MIN_CAUSAL_IMAGES:
        raise InvalidDataset(
            f"{count} images have every factor and are not held out, and causal needs at least "
            f"{MIN_CAUSAL_IMAGES}. Give more."
        )
    return labels
