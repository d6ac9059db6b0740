"""A dataset's labels as a task reads them. Labels that it cannot use are refused here."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import NDArray

from l3.data import class_names
from l3.data.columns import LABEL, mostly_numbers, why_unused
from l3.data.dataset import Dataset, Rows
from l3.data.graph import Edges
from l3.data.index import BLANK
from l3.data.questions import Questions
from l3.data.tables import as_number, is_missing
from l3.errors import InvalidDataset

ANSWER = "answer"
MOSTLY_BLANK = "it is mostly blank"
MIN_PAIRS = 2
MAX_CAUSAL_FACTORS = 16
MIN_CAUSAL_IMAGES = 10
MAX_IMAGES_PER_DERIVED_PAIR = 20
MAX_TEXT_LEVELS = 256
_PARTNERS = 4
_TELLING_PAIRS = 10
_MAX_DERIVED_PAIRS = 4_000_000
_LISTED = 40


@dataclass(frozen=True)
class Labels:
    rows: NDArray[np.int64]
    """(N,): the dataset's rows that the task can use."""
    levels: dict[str, list[str]]
    """Each column's values; numbers are in rising order."""
    codes: NDArray[np.int32]
    """(N, columns): places in `levels`, or `BLANK` for an unknown factor in training."""
    content: NDArray[np.int32]
    """(N,): equal for copies of one image."""
    pairs: NDArray[np.int64]
    """(P, 2): places in `rows` of images that differ in two factors."""
    graph: Edges | None = None
    """The true causal graph. Labels for training never have it."""
    questions: Questions | None = None
    """Their images are `content` numbers."""
    values: NDArray[np.float64] | None = None
    """(N, columns), in place of `codes`, for `regress`."""

    def __len__(self) -> int:
        return len(self.rows)

    def renumbered(self, rows: Rows) -> Self:
        """Only these rows of the dataset, in this order, and the pairs among their images."""
        kept = _places(self.rows, np.asarray(rows, np.int64))
        if (kept == BLANK).any():
            raise ValueError("a row is not among the labelled ones")
        pairs = _places(self.content[kept], self.content[self.pairs])
        return replace(
            self,
            rows=self.rows[kept],
            codes=self.codes[kept],
            content=self.content[kept],
            values=None if self.values is None else self.values[kept],
            pairs=pairs[(pairs != BLANK).all(axis=1)],
            questions=self.questions
            and self.questions.where(np.isin(self.questions.images, self.content[kept])),
        )

    def asked(self) -> list[tuple[int, str]]:
        """Each question without its answers, after the place of its image in `rows`."""
        if not self.questions:
            return []
        places = _places(self.content, self.questions.images).tolist()
        return list(zip(places, (question.text for question in self.questions), strict=True))

    def column(self, name: str) -> NDArray[np.int32]:
        return self.codes[:, list(self.levels).index(name)]

    def matched(self, name: str, levels: list[str]) -> NDArray[np.int64]:
        """A column as places in another dataset's levels, by name; `BLANK` where it has none."""
        places = {level: place for place, level in enumerate(levels)}
        lookup = [places.get(level, BLANK) for level in self.levels[name]]
        return np.array([*lookup, BLANK], np.int64)[self.column(name)]

    def check_has(self, factors: Collection[str]) -> None:
        if missing := [name for name in factors if name not in self.levels]:
            raise InvalidDataset(
                f"The dataset lacks the source's factors {listed(missing)}, and is scored "
                "on them all. Add their columns, or remove its labels."
            )

    def check_comparable(self, source: dict[str, list[str]]) -> None:
        """Refuse classes of which a model with the source's `levels` could name none."""
        if self.values is not None or not list(self.levels) == list(source) == [LABEL]:
            return
        ours, theirs = self.levels[LABEL], source[LABEL]
        if set(ours).isdisjoint(theirs):
            raise InvalidDataset(
                f"The dataset's classes ({listed(ours)}) have no name in common with the "
                f"source's ({listed(theirs)}). Classes are matched by name: rename them."
            )


def read_classes(dataset: Dataset, *, training: bool) -> Labels:
    """The classes of the dataset's folders or of its column of classes."""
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
        levels, codes = _renamed(levels, codes, lambda level: level * (level in learnt))
    if training and len(levels) < 2:
        raise InvalidDataset(f"classify needs at least 2 classes to train on, and found {levels}.")
    return fully_labelled(dataset, {LABEL: levels}, codes[:, None])


def classes_of(dataset: Dataset) -> tuple[list[str], NDArray[np.int32]]:
    """The classes' names, unchecked, and each file's place among them. There may be none."""
    if (column := dataset.index.class_column) is None or column not in dataset.index.levels:
        return [], np.full(len(dataset), BLANK, np.int32)
    levels, codes = _column(dataset, column)
    if dataset.index.labelled_by_folders:
        return levels, codes
    return _renamed(levels, codes, class_names.class_names(levels).__getitem__)


def continuous_value(dataset: Dataset) -> float | None:
    """A value of the column that `classify` would read, if that holds measurements."""
    (levels, codes), index = classes_of(dataset), dataset.index
    if index.labelled_by_folders:
        return None
    images = int((codes != BLANK).sum())
    return class_names.continuous_value(levels, images, is_chosen=bool(index.options.label_column))


def shares_labels(dataset: Dataset, source: dict[str, list[str]]) -> bool:
    """Whether it has a column of the source's, or classes that are meant to be the source's."""
    index = dataset.index
    if source.keys() & _table_columns(dataset).keys():
        return True
    classes = set(classes_of(dataset)[0])
    is_named = classes and not (index.classes_are_inferred or index.labelled_by_folders)
    return LABEL in source and bool(is_named or classes.intersection(source[LABEL]))


def not_held_out(dataset: Dataset, labels: Labels) -> list[int]:
    return dataset.by_content(labels.rows, held_out=False)


def covering_classes(dataset: Dataset, labels: Labels) -> list[int]:
    """Also the images of a small class that was held out whole, which would never be learnt."""
    classes, held_out = labels.column(LABEL), dataset.index.held_out[labels.rows]
    unlearnt = ~np.isin(classes, classes[~held_out])
    if dataset.index.never_trained is not None:
        unlearnt &= ~dataset.index.never_trained[labels.rows]
    return dataset.by_content(labels.rows[~held_out | unlearnt])


def read_factors(dataset: Dataset, *, training: bool, learnt: Collection[str] = ()) -> Labels:
    """Training needs pairs, and scoring needs factor columns: at least those that were `learnt`."""
    levels, codes = _factors(dataset, training, learnt)
    if training:
        rows = np.arange(len(dataset))
        return Labels(rows, levels, codes, dataset.index.content, _training_pairs(dataset, codes))
    if not any(len(values) > 1 for values in levels.values()):
        raise InvalidDataset(
            "Scoring disentangle needs a column in metadata.csv for each factor, with values that "
            f"vary. {columns_of(dataset)}"
        )
    return fully_labelled(dataset, levels, codes)


def read_causal_factors(
    dataset: Dataset, *, training: bool, learnt: Collection[str] = ()
) -> Labels:
    """The images that have every factor."""
    levels, codes = _factors(dataset, training, learnt)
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


def read_questions(dataset: Dataset, *, training: bool, counting_only: bool = False) -> Labels:
    """The images that have answered questions. Training's levels are the answers to learn."""
    questions, index = dataset.questions, dataset.index
    if not questions:
        raise InvalidDataset(
            index.label_fault
            or index.question_fault
            or "vqa needs `question` and `answer` columns in metadata.jsonl or metadata.csv, or "
            f"question and annotation files as VQAv2 has them. {columns_of(dataset)}"
        )
    if counting_only:
        questions = questions.where(np.array([question.counts for question in questions]))
        if not questions:
            raise InvalidDataset("It has no counting question. Leave `counting_only` out.")
    levels = {}
    if training:
        learnt = questions.where(np.isin(questions.images, index.content[~index.held_out]))
        if not learnt:
            raise InvalidDataset("Every question is about a held-out image. Give more.")
        levels[ANSWER] = learnt.commonest_answers()
    rows = np.flatnonzero(np.isin(index.content, questions.images))
    codes, no_pairs = np.empty((len(rows), 0), np.int32), np.empty((0, 2), np.int64)
    return Labels(rows, levels, codes, index.content[rows], no_pairs, questions=questions)


def _factors(
    dataset: Dataset, varying: bool, learnt: Collection[str]
) -> tuple[dict[str, list[str]], NDArray[np.int32]]:
    # In order of name, so that the order of a table's columns changes no result.
    names = sorted({*factor_columns(dataset), *(dataset.index.levels.keys() & learnt)})
    factors = {name: factor_of(dataset, name) for name in names}
    if varying:
        factors = {name: factor for name, factor in factors.items() if len(factor[0]) > 1}
    codes = np.array([factor[1] for factor in factors.values()], np.int32)
    levels = {name: factor[0] for name, factor in factors.items()}
    return levels, codes.reshape(len(factors), len(dataset)).T


def numbers_of(levels: list[str]) -> NDArray[np.float64] | None:
    """A numeric factor's levels as numbers."""
    numbers = [as_number(level) for level in levels]
    return None if None in numbers else np.array(numbers, np.float64)


def listed(names: list[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more


def columns_of(dataset: Dataset) -> str:
    """What the dataset has and what was passed over, for a message about what it lacks."""
    if dataset.columns == [LABEL] and dataset.index.labelled_by_folders:
        has = "This dataset has only class folders."
    elif dataset.columns:
        has = f"This dataset's columns are: {', '.join(dataset.columns)}."
    else:
        has = "This dataset has no labels."
    passed = [(own.what, own.why) for own in dataset.index.reading.passed_over]
    passed += [(f"the column {name}", why) for name, why in unused_columns(dataset).items()]
    return " ".join([has, *(f"l3 passed over {what}: {why}." for what, why in passed[:3])])


def _column(dataset: Dataset, name: str) -> tuple[list[str], NDArray[np.int32]]:
    return dataset.index.levels[name], dataset.index.codes[
        :, list(dataset.index.levels).index(name)
    ]


def factor_columns(dataset: Dataset) -> list[str]:
    """The tables' columns, but for ids, captions, notes and records about the files."""
    index = dataset.index
    if index.label_fault:
        raise InvalidDataset(index.label_fault)
    unused = unused_columns(dataset)
    return [name for name in _table_columns(dataset) if name not in unused]


def unused_columns(dataset: Dataset) -> dict[str, str]:
    """The columns that no task learns unless the user names them, each with the reason."""
    index, filled = dataset.index, _table_columns(dataset)
    if index.options.label_column:
        return {}
    reasons = {name: why_unused(name, index.levels[name], count) for name, count in filled.items()}
    if index.never_trained is not None and not index.never_trained.all():
        # A competition's test part may be the larger, and lacks the very column to learn.
        counts = (index.codes[~index.never_trained] != BLANK).sum(axis=0).tolist()
        filled = {n: count for n, count in zip(index.levels, counts, strict=True) if n in filled}
    most = max((count for name, count in filled.items() if not reasons[name]), default=0)
    blank = {name: MOSTLY_BLANK for name, count in filled.items() if 2 * count <= most}
    unused = blank | {name: why for name, why in reasons.items() if why}
    return unused | _contradicting_pairs(dataset, [n for n in filled if n not in unused])


def _contradicting_pairs(dataset: Dataset, names: list[str]) -> dict[str, str]:
    """Columns of words without which, and only so, every given pair differs in two factors."""
    index = dataset.index
    words = [name for name in names if not mostly_numbers(index.levels[name])]
    if len(index.pairs) < _TELLING_PAIRS or len(names) < 3 or not words:
        return {}
    rows = _places(index.content, index.pairs)
    first, second = rows[(rows != BLANK).all(axis=1)].T
    differs = {n: (codes := _column(dataset, n)[1])[first] != codes[second] for n in names}
    total = np.sum(list(differs.values()), axis=0)
    for extra in (own for count in range(3) for own in combinations(words[:16], count)):
        if (total - np.sum([differs[name] for name in extra], axis=0) == 2).all():
            return dict.fromkeys(extra, "pairs.csv shows that it is not a factor")
    return {}


def _table_columns(dataset: Dataset) -> dict[str, int]:
    """Each with the number of files that have a value in it."""
    index = dataset.index
    filled = dict(zip(index.levels, (index.codes != BLANK).sum(axis=0).tolist(), strict=True))
    if index.labelled_by_folders or index.has_derived_label:
        del filled[LABEL]
    return filled


def factor_of(dataset: Dataset, name: str) -> tuple[list[str], NDArray[np.int32]]:
    levels, codes = _column(dataset, name)
    texts = [level for level in levels if as_number(level) is None and not is_missing(level)]
    if mostly_numbers(levels):
        if texts:
            raise InvalidDataset(
                f"The column {name!r} holds numbers, and also {texts[0]!r}. Correct that value."
            )
        return _renamed(levels, codes, _plain_number, order=float)
    class_names.refuse_two_spellings(name, levels)
    if len(levels) > MAX_TEXT_LEVELS:
        raise InvalidDataset(
            f"The column {name!r} has {len(levels):,} different values, such as {texts[0]!r}, and "
            f"a factor holds numbers or at most {MAX_TEXT_LEVELS} names. Correct or remove it."
        )
    return levels, codes


def _plain_number(level: str) -> str:
    """One spelling for 3, 03 and 3.0, so that two datasets' levels match."""
    number = as_number(level)
    return "" if number is None else repr(number + 0.0).removesuffix(".0")


def _renamed(
    levels: list[str],
    codes: NDArray[np.int32],
    rename: Callable[[str], str],
    order: Callable[[str], float] | None = None,
) -> tuple[list[str], NDArray[np.int32]]:
    """Levels that get one name are merged, and those that get `""` become blank."""
    names = [rename(level) for level in levels]
    kept = [name for name in dict.fromkeys(names) if name]
    if order:
        kept.sort(key=order)
    places = {name: place for place, name in enumerate(kept)}
    return kept, np.array([*(places.get(name, BLANK) for name in names), BLANK], np.int32)[codes]


def fully_labelled(
    dataset: Dataset, levels: dict[str, list[str]], codes: NDArray[np.int32]
) -> Labels:
    rows = np.flatnonzero((codes != BLANK).all(axis=1))
    if not len(rows):
        raise InvalidDataset(
            f"No image has a value for all of: {', '.join(levels)}. Fill in the blanks, and give "
            "copies of one image the same labels."
        )
    no_pairs = np.empty((0, 2), np.int64)
    return Labels(rows, levels, codes[rows], dataset.index.content[rows], no_pairs)


def _training_pairs(dataset: Dataset, codes: NDArray[np.int32]) -> NDArray[np.int64]:
    index = dataset.index
    rows = np.array(dataset.by_content(range(len(dataset)), held_out=False), np.int64)
    if index.has_pairs:
        pairs = _places(index.content[rows], index.pairs)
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
    """For each two factors, pair every image with a few that agree in all the others.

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


def _places(known: NDArray[np.integer], wanted: NDArray[np.integer]) -> NDArray[np.int64]:
    """Where each wanted number is in `known`, or `BLANK`."""
    lookup = np.full(max(known.max(initial=0), wanted.max(initial=0)) + 1, BLANK, np.int64)
    lookup[known] = np.arange(len(known))
    return lookup[wanted]
