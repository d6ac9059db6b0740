"""This reads one class for each image."""

import numpy as np

from l3.data.dataset import Dataset
from l3.data.factors import factor_columns
from l3.data.index import BLANK
from l3.data.labelling import class_names
from l3.data.labelling.columns import LABEL, mostly_numbers
from l3.data.labels import Labels, classes_of, columns_of, continuous_value, fully_labelled
from l3.data.levels import renamed_levels
from l3.errors import InvalidDataset


def read_classes(dataset: Dataset, *, training: bool) -> Labels:
    """Read each image's class from the dataset's folders, or from its column of classes."""
    index = dataset.index
    if fault := index.label_fault or index.class_fault:
        raise InvalidDataset(fault)
    if (column := index.class_column) is None or column not in index.levels:
        numeric = any(mostly_numbers(index.levels[name]) for name in factor_columns(dataset))
        raise InvalidDataset(
            "classify needs a folder for each class, or a table with a `label` column, or another "
            f"that --label-column names. {columns_of(dataset)}"
            + " To predict numbers, use the task `regress`."
            * numeric
        )
    levels, codes = classes_of(dataset)
    if not index.labelled_by_folders:
        if fraction := continuous_value(dataset):
            raise InvalidDataset(
                f"The `{column}` column holds continuous values such as {fraction}. classify needs "
                "class names or whole numbers. To predict numbers, use the task `regress`."
            )
        class_names.refuse_other_than_classes(column, levels)
        if training:
            class_names.refuse_measurements(column, levels, int((codes != BLANK).sum()))
    if training and index.never_trained is not None and index.never_trained.any():
        learnt = {levels[code] for code in np.unique(codes[~index.never_trained]) if code != BLANK}
        levels, codes = renamed_levels(levels, codes, lambda level: level * (level in learnt))
    if training and len(levels) < 2:
        raise InvalidDataset(f"classify needs at least 2 classes to train on, and found {levels}.")
    return fully_labelled(dataset, {LABEL: levels}, codes[:, None])


def covering_classes(dataset: Dataset, labels: Labels) -> list[int]:
    """Return the rows to train on, including any small class that was held out entirely."""
    classes, held_out = labels.column(LABEL), dataset.index.held_out[labels.rows]
    unlearnt = ~np.isin(classes, classes[~held_out])
    if dataset.index.never_trained is not None:
        unlearnt &= ~dataset.index.never_trained[labels.rows]
    return dataset.by_content(labels.rows[~held_out | unlearnt])
