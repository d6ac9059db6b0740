"""What a dataset holds, for its owner to check against what they meant."""

from collections import Counter

import numpy as np

from l3.data.dataset import Dataset
from l3.data.index import BLANK
from l3.data.labels import LABEL
from l3.outcomes import DatasetReport, Example, ImageSize, Overlap

MOST_CLASSES, MOST_SIZES, MOST_NAMED, EXAMPLES = 1000, 8, 5, 12


def report_on(dataset: Dataset) -> DatasetReport:
    index = dataset.index
    distinct = np.array(dataset.by_content(range(len(dataset))))
    sizes, counts = np.unique(index.sizes, axis=0, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MOST_SIZES]
    repeated = np.flatnonzero(np.bincount(index.content) > 1)[:MOST_NAMED]
    labels = _labels(dataset)
    classes = Counter(label for row in distinct if (label := labels[row]) is not None)
    has_label = (index.codes != BLANK).any(axis=1)
    if dataset.questions:
        has_label |= np.isin(index.content, dataset.questions.images)
    return DatasetReport(
        images=len(dataset),
        distinct=len(distinct),
        labelled=int(has_label[distinct].sum()),
        held_out=int(index.held_out[distinct].sum()),
        classes=dict(sorted(classes.items())) if len(classes) <= MOST_CLASSES else {},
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
    )


def example_rows(dataset: Dataset) -> list[int]:
    """Spread over the names, and so over class folders."""
    count = 0 if dataset.index.feature_width else min(EXAMPLES, len(dataset))
    return np.linspace(0, len(dataset) - 1, count).round().astype(int).tolist()


def overlap(source: Dataset, target: Dataset) -> Overlap:
    shared = target.by_content(np.flatnonzero(target.index.among(source.index)))
    known, found = (set(dataset.index.levels.get(LABEL, ())) for dataset in (source, target))
    comparable = known and found and len(known | found) <= MOST_CLASSES
    return Overlap(
        images=len(shared),
        file_names=_names(target, np.sort(shared)),
        only_in_source=sorted(known - found) if comparable else [],
        only_in_target=sorted(found - known) if comparable else [],
    )


def _labels(dataset: Dataset) -> list[str | None]:
    levels = dataset.index.levels
    if LABEL not in levels:
        return [None] * len(dataset)
    names = [*levels[LABEL], None]
    return [names[code] for code in dataset.index.codes[:, list(levels).index(LABEL)].tolist()]


def _names(dataset: Dataset, rows: np.ndarray) -> list[str]:
    return [dataset.samples[row].file_name for row in rows[:MOST_NAMED].tolist()]
