"""Builds the report of what a dataset holds, so that its owner can check it."""

from collections import Counter

import numpy as np

from l3.core.outcomes import DatasetReport, Example, ImageSize, Overlap, PassedOver, Reading
from l3.data.dataset import Dataset
from l3.data.factors import unused_columns
from l3.data.index import BLANK
from l3.data.labelling.class_names import class_names, refuse_other_than_classes
from l3.data.labels import classes_of, continuous_value
from l3.errors import InvalidDataset

MOST_CLASSES, MOST_SIZES, MOST_NAMED, EXAMPLES = 1000, 8, 5, 12


def report_on(dataset: Dataset) -> DatasetReport:
    index = dataset.index
    distinct = np.array(dataset.by_content(range(len(dataset))))
    sizes, counts = np.unique(index.sizes, axis=0, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MOST_SIZES]
    repeated = np.flatnonzero(np.bincount(index.content) > 1)[:MOST_NAMED]
    labels, reading = _labels(dataset), _reading(dataset)
    classes = Counter(label for row in distinct if (label := labels[row]) is not None)
    others = [name != index.class_column for name in index.levels]
    has_label = (index.codes[:, others] != BLANK).any(axis=1) | (classes_of(dataset)[1] != BLANK)
    if dataset.questions:
        has_label |= np.isin(index.content, dataset.questions.images)
    return DatasetReport(
        images=len(dataset),
        distinct=len(distinct),
        labelled=int(has_label[distinct].sum()),
        held_out=int(index.held_out[distinct].sum()),
        classes=dict(sorted(classes.items()))
        if len(classes) <= MOST_CLASSES and not continuous_value(dataset)
        else {},
        sizes=[
            ImageSize(width=sizes[at, 0], height=sizes[at, 1], images=counts[at])
            for at in commonest
        ],
        other_sizes=len(sizes) - len(commonest),
        duplicates=len(dataset) - len(distinct),
        copies=[_names(dataset, np.flatnonzero(index.content == image)) for image in repeated],
        examples=[
            Example(file_name=dataset.samples[row].file_name, label=labels[row])
            for row in example_rows(dataset)
        ],
        reading=reading,
    )


def _reading(dataset: Dataset) -> Reading:
    """Return the scan's description, extended with how the tasks treat the dataset's columns."""
    index, unused, notes = dataset.index, unused_columns(dataset), []
    column = None if continuous_value(dataset) else index.class_column
    unused.pop(column or "", None)
    passed_over = [PassedOver(what=f"the column {name}", why=why) for name, why in unused.items()]
    fault = index.reading.fault
    if column in index.levels and not index.labelled_by_folders:
        names = class_names(index.levels[column])
        if marks := ", ".join(level for level, name in names.items() if not name):
            notes.append(f"Among the classes, {marks} means that an image has no label.")
        try:
            refuse_other_than_classes(column, classes_of(dataset)[0])
        except InvalidDataset as error:
            fault = str(error)
    others = {k: v for k, v in index.reading.columns.items() if k not in (*unused, column)}
    changes = {
        "classes_from": column and index.reading.classes_from,
        "columns": others,
        "passed_over": passed_over + index.reading.passed_over,
        "notes": notes + index.reading.notes,
        "fault": fault,
    }
    return index.reading.model_copy(update=changes)


def example_rows(dataset: Dataset) -> list[int]:
    """Return example rows that are spread evenly over the file names, and so over class folders."""
    count = 0 if dataset.index.feature_width else min(EXAMPLES, len(dataset))
    return np.linspace(0, len(dataset) - 1, count).round().astype(int).tolist()


def overlap(source: Dataset, target: Dataset) -> Overlap:
    shared = target.by_content(np.flatnonzero(target.index.among(source.index)))
    known, found = (set(classes_of(dataset)[0]) for dataset in (source, target))
    comparable = known and found and len(known | found) <= MOST_CLASSES
    return Overlap(
        images=len(shared),
        file_names=_names(target, np.sort(shared)),
        only_in_source=sorted(known - found) if comparable else [],
        only_in_target=sorted(found - known) if comparable else [],
    )


def _labels(dataset: Dataset) -> list[str | None]:
    levels, codes = classes_of(dataset)
    names = [*levels, None]
    return [names[code] for code in codes.tolist()]


def _names(dataset: Dataset, rows: np.ndarray) -> list[str]:
    return [dataset.samples[row].file_name for row in rows[:MOST_NAMED].tolist()]
