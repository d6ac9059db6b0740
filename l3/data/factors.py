"""Decides which of a dataset's columns are factors that a model may learn, and reads them."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from l3.data.dataset import Dataset
from l3.data.formats.tables import as_number, is_missing
from l3.data.index import BLANK
from l3.data.labelling import class_names
from l3.data.labelling.columns import LABEL, mostly_numbers, why_unused
from l3.data.levels import column_of, places_in, renamed_levels
from l3.errors import InvalidDataset

MOSTLY_BLANK = "it is mostly blank"
MAX_TEXT_LEVELS = 256
_MIN_PAIRS = 10


def factor_columns(dataset: Dataset) -> list[str]:
    """Return the table columns, leaving out ids, captions, notes and other bookkeeping."""
    index = dataset.index
    if index.label_fault:
        raise InvalidDataset(index.label_fault)
    unused = unused_columns(dataset)
    return [name for name in table_columns(dataset) if name not in unused]


def unused_columns(dataset: Dataset) -> dict[str, str]:
    """Return the columns that are learnt only if the user names them, each with the reason."""
    index, filled = dataset.index, table_columns(dataset)
    if index.options.label_column:
        return {}
    reasons = {name: why_unused(name, index.levels[name], count) for name, count in filled.items()}
    if index.never_trained is not None and not index.never_trained.all():
        # A competition's test part may be the larger part, and lacks the column to learn.
        counts = (index.codes[~index.never_trained] != BLANK).sum(axis=0).tolist()
        filled = {n: count for n, count in zip(index.levels, counts, strict=True) if n in filled}
    most = max((count for name, count in filled.items() if not reasons[name]), default=0)
    blank = {name: MOSTLY_BLANK for name, count in filled.items() if 2 * count <= most}
    unused = blank | {name: why for name, why in reasons.items() if why}
    return unused | _contradicting_pairs(dataset, [n for n in filled if n not in unused])


def _contradicting_pairs(dataset: Dataset, names: list[str]) -> dict[str, str]:
    """Return the text columns to ignore so that every given pair differs in two factors."""
    index = dataset.index
    words = [name for name in names if not mostly_numbers(index.levels[name])]
    if len(index.pairs) < _MIN_PAIRS or len(names) < 3 or not words:
        return {}
    rows = places_in(index.content, index.pairs)
    first, second = rows[(rows != BLANK).all(axis=1)].T
    differs = {n: (codes := column_of(dataset, n)[1])[first] != codes[second] for n in names}
    total = np.sum(list(differs.values()), axis=0)
    for extra in (own for count in range(3) for own in combinations(words[:16], count)):
        if (total - np.sum([differs[name] for name in extra], axis=0) == 2).all():
            return dict.fromkeys(extra, "pairs.csv shows that it is not a factor")
    return {}


def table_columns(dataset: Dataset) -> dict[str, int]:
    """Return the columns that come from tables, each with the number of files that have a value."""
    index = dataset.index
    filled = dict(zip(index.levels, (index.codes != BLANK).sum(axis=0).tolist(), strict=True))
    if index.labelled_by_folders or index.has_derived_label:
        del filled[LABEL]
    return filled


def factor_of(dataset: Dataset, name: str) -> tuple[list[str], NDArray[np.int32]]:
    """Return a factor's levels and codes. Refuse a column that looks mistyped or is free text."""
    levels, codes = column_of(dataset, name)
    texts = [level for level in levels if as_number(level) is None and not is_missing(level)]
    if mostly_numbers(levels):
        if texts:
            raise InvalidDataset(
                f"The column {name!r} holds numbers, and also {texts[0]!r}. Correct that value."
            )
        return renamed_levels(levels, codes, _plain_number, order=float)
    class_names.refuse_two_spellings(name, levels)
    if len(levels) > MAX_TEXT_LEVELS:
        raise InvalidDataset(
            f"The column {name!r} has {len(levels):,} different values, such as {texts[0]!r}, and "
            f"a factor holds numbers or at most {MAX_TEXT_LEVELS} names. Correct or remove it."
        )
    return levels, codes


def _plain_number(level: str) -> str:
    """Spell 3, 03 and 3.0 the same way, so that two datasets' levels match."""
    number = as_number(level)
    return "" if number is None else repr(number + 0.0).removesuffix(".0")
