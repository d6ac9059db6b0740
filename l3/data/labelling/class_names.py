"""Turns the values of a class column into class names, and refuses values that are not classes."""

import re
import unicodedata
from collections import Counter

from l3.data.formats.folder_classes import means_no_label, minus_one_is_a_class
from l3.data.formats.tables import as_number, is_missing
from l3.data.labelling.columns import FEW_LEVELS, mostly_numbers
from l3.errors import InvalidDataset

_MAY_BE_NAMES = ("na", "none")
_LIST_OF_ONE = re.compile(r"""\[(["']?)([^"',\[\]]*)\1\]""")


def class_names(levels: list[str]) -> dict[str, str]:
    """Map each of a column's values to its class name, or to `""` if it means no label."""
    are_numbers = mostly_numbers(levels)
    # `-` and `?` are classes among `+` and other signs.
    are_signs = any(not (re.search(r"\w", n) or is_missing(n) or n == "?") for n in levels)

    def is_absent(level: str) -> bool:
        if not re.search(r"\w", level):
            return not are_signs
        may_be_a_name = not are_numbers and level.lower() in _MAY_BE_NAMES
        return means_no_label(level) or (is_missing(level) and not may_be_a_name)

    names = {level: "" if is_absent(level) else _bare(level) for level in levels}
    if minus_one_is_a_class(names.values()):
        return names
    return {level: "" if name == "-1" else name for level, name in names.items()}


def _bare(level: str) -> str:
    """Simplify a class name.

    `3.0` is 3, a list of one class is that class, and a one-hot list is the index of its 1.
    """
    if listed := _LIST_OF_ONE.fullmatch(level):
        level = listed[2]
    elif level.startswith("["):
        marks = [as_number(mark) for mark in re.split(r"[,\s]+", level.strip("[ ]"))]
        if set(marks) == {0, 1} and marks.count(1) == 1:
            return str(marks.index(1))
    return re.sub(r"^(-?\d+)\.0+$", r"\1", level)


def continuous_value(levels: list[str], images: int, *, is_chosen: bool) -> float | None:
    """Return a fractional value if the column holds measurements, and otherwise None.

    A column that the user has chosen may have a few grades that repeat, such as 0, 0.5 and 1.
    """
    numbers = [as_number(level) for level in levels if not is_missing(level)]
    if None in numbers or (is_chosen and len(levels) <= min(FEW_LEVELS, images // 2)):
        return None
    return next((number for number in numbers if number and not number.is_integer()), None)


def refuse_other_than_classes(column: str, levels: list[str]) -> None:
    if several := _with_several_classes(levels):
        raise InvalidDataset(
            f"The `{column}` column holds {several!r}. Each image needs one class. "
            "If that is one class, join its words with `_`."
        )
    refuse_two_spellings(column, levels)


def refuse_measurements(column: str, levels: list[str], images: int) -> None:
    are_numbers = all(as_number(level) is not None for level in levels)
    if len(levels) > max(FEW_LEVELS, images // 2) and are_numbers:
        raise InvalidDataset(
            f"The `{column}` column holds {len(levels):,} different numbers for {images:,} images, "
            "which look like measurements, not classes. Name the classes, or learn them as numbers."
        )


def refuse_two_spellings(column: str, levels: list[str]) -> None:
    """Refuse `Cat` beside `cat`, which is usually a typo. Single letters may differ in case."""
    seen: dict[str, str] = {}
    for level in levels:
        folded = unicodedata.normalize("NFKC", level).casefold().rstrip(".")
        if len(level) > 1 and seen.setdefault(folded, level) != level:
            raise InvalidDataset(
                f"The column {column!r} has both {seen[folded]!r} and {level!r}. Use one "
                "spelling, or names that differ more."
            )


def _with_several_classes(levels: list[str]) -> str | None:
    """Find a cell with several classes: `[a, b]`, `a|b`, or `a b` where `a` and `b` both occur."""
    known = set(levels)
    tags = {level: set(re.split(r"\s*[|;]\s*", level)) - {""} for level in levels}
    uses = Counter(tag for own in tags.values() for tag in own)
    for level in levels:
        if level[0] + level[-1] in ("[]", "{}"):
            return level
        if len(tags[level]) > 1 and any(uses[tag] > 1 for tag in tags[level]):
            return level
        for mark in (r"\s*[,+]\s*", r"\s+"):
            if len(parts := re.split(mark, level)) > 1 and known.issuperset(parts):
                return level
    return None
