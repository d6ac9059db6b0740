"""Chooses where a dataset's classes are: in its folders, in a column, or in one-hot columns."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from l3.data.formats.folder_classes import Folders, are_serial, same_grouping, short_list
from l3.data.formats.tables import as_number, is_missing
from l3.data.labelling.class_names import class_names
from l3.data.labelling.columns import (
    FEW_LEVELS,
    FLAGS,
    LABEL,
    is_class_header,
    mostly_numbers,
    why_unused,
)
from l3.errors import InvalidDataset

_SIZES = ("width", "height")


class Column(NamedTuple):
    """One label column, merged from all the tables that have it."""

    cells: list[str]
    """A cell for each image of the dataset."""
    header: str
    tables: list[str]
    is_of_metadata: bool


class Classes(NamedTuple):
    """One possible reading of the dataset's classes, with a cell for each image."""

    origin: str
    """Where the classes come from, in words for the report."""
    cells: list[str]
    column: str | None = None
    """The name of their column, or None for folders and for one-hot columns."""
    by_folders: bool = False
    is_named: bool = True
    """Whether a header or the user calls them classes. If not, they were inferred."""
    completed_by: str | None = None
    """The column that gives the classes of images outside the class folders."""


def in_folders(folders: Folders) -> Classes | None:
    cells = folders.classes()
    return Classes("the folders", cells, by_folders=True, is_named=False) if any(cells) else None


def choose_classes(
    columns: Mapping[str, Column], folders: Folders | None, *, are_chosen: bool
) -> Classes | None:
    """Return the only plausible reading of the classes, or raise an error that lists them all.

    `folders` is None where the user has said that the labels are in a table.
    """
    if folders and (completed := _folders_and_table(columns, folders)):
        return completed
    if LABEL in columns and columns[LABEL].is_of_metadata:
        return _of_column(LABEL, columns)
    readings = _in_columns(columns, are_chosen)
    if folders is None:
        return _only_reading(readings)
    try:
        own = in_folders(folders)
    except InvalidDataset:
        if not any(reading.is_named for reading in readings):
            raise
        own = None
    if own is None or not readings:
        return own or _only_reading(readings)
    if any(same_grouping(own.cells, r.cells) and _varies(r.cells, own) for r in readings):
        return _only_reading(readings) if are_serial(set(own.cells)) else own
    beside = {name for r in readings for name, cell in zip(own.cells, r.cells, strict=True) if cell}
    if beside == {""} and not are_serial(own.cells) and _covers_more(own, readings[0]):
        # They label different images with different names, as `test.csv` may with numbers.
        return _only_reading([*readings, own])
    if len(beside - {""}) < 2 or are_serial(beside):
        return _only_reading(readings)
    if readings[0].is_named:
        # A table that has the folders' own names, and disagrees with them, may be out of date.
        return _only_reading(
            [*readings, own] if beside & set(readings[0].cells) - {""} else readings
        )
    # Beside class folders, several columns of numbers are for other tasks.
    rivals = [r for r in readings if len(columns) == 1 or not mostly_numbers(set(r.cells))]
    return _only_reading([*rivals, own])


def _folders_and_table(columns: Mapping[str, Column], folders: Folders) -> Classes | None:
    """Combine class folders with a table that labels the images outside them, as in `test/`."""
    try:
        own = folders.classes() if columns else []
    except InvalidDataset:
        return None
    known = set(own) - {""}
    if len(known) < 2 or all(own):
        return None
    numbered = {name.lstrip("0"): name for name in known if name.isdecimal()}
    for name in list(filter(is_class_header, columns)) or columns:
        column = columns[name]
        plain = class_names(list(set(column.cells)))
        as_folder = {k: v and (v if v in known else numbered.get(v.lstrip("0"), v))
                     for k, v in plain.items()}  # fmt: skip
        pairs = list(zip(own, map(as_folder.__getitem__, column.cells), strict=True))
        outside = [cell for folder, cell in pairs if cell and not folder]
        inside = {(folder, cell) for folder, cell in pairs if cell and folder}
        agrees = all(folder == cell for folder, cell in inside)
        if 2 * sum(cell in known for cell in outside) <= len(outside):
            continue
        if (inside and column.is_of_metadata) or (is_class_header(name) and not agrees):
            return None
        # Any column of small numbers would match numbered folders by chance.
        if is_class_header(name) or (inside and agrees) or not mostly_numbers(set(outside)):
            origin = f"the folders and the column {name} of {short_list(column.tables)}"
            cells = [folder or cell for folder, cell in pairs]
            return Classes(origin, cells, by_folders=True, is_named=False, completed_by=name)
    return None


def _in_columns(columns: Mapping[str, Column], are_chosen: bool) -> list[Classes]:
    """Return the distinct readings of the classes that the table columns allow."""
    if are_chosen and len(columns) == 1:
        return [_of_column(next(iter(columns)), columns)]
    if LABEL in columns:
        return [_of_column(LABEL, columns)]
    names = list(filter(is_class_header, columns))
    # Among one-hot columns, `target` is the name of a class.
    one_hot = all(_are_flags(columns[name].cells) for name in names) and _one_hot(columns)
    if one_hot and (not names or len(set(one_hot.cells) - {""}) > 2):
        return [one_hot]
    names = names or [name for name in columns if _may_be_classes(name, columns[name].cells)]
    # A column of class names is preferred to one of class numbers.
    names.sort(key=lambda name: mostly_numbers(set(columns[name].cells)))
    readings: list[Classes] = []
    for reading in (_of_column(name, columns) for name in names):
        if not any(same_grouping(reading.cells, other.cells) for other in readings):
            readings.append(reading._replace(is_named=is_class_header(str(reading.column))))
    return readings


def _of_column(name: str, columns: Mapping[str, Column]) -> Classes:
    return Classes(
        f"the column {name} of {short_list(columns[name].tables)}", columns[name].cells, name
    )


def _may_be_classes(name: str, cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if not is_missing(cell)]
    levels = set(filled)
    if (
        not 2 <= len(levels) < len(filled)
        or name in _SIZES
        or why_unused(name, levels, len(filled))
    ):
        return False
    if not mostly_numbers(levels):
        return True
    are_whole = all((as_number(level) or 0.0).is_integer() for level in levels)
    return len(levels) <= len(filled) // 2 and (are_whole or len(levels) <= FEW_LEVELS)


def _are_flags(cells: Sequence[str]) -> bool:
    return {cell.lower() for cell in set(cells)} <= FLAGS.keys()


def _one_hot(columns: Mapping[str, Column]) -> Classes | None:
    """Read classes from all the flag columns, or else from those that are not bookkeeping."""
    flags = {name: column for name, column in columns.items() if _are_flags(column.cells)}
    own = [column for name, column in flags.items() if not why_unused(name, (), 0)]
    return _from_flags(list(flags.values())) or _from_flags(own)


def _from_flags(flags: list[Column]) -> Classes | None:
    """Read classes from flag columns, if no image has several flags set and most have one."""
    if len(flags) < 2:
        return None
    rows = zip(*(column.cells for column in flags), strict=True)
    marked = [
        [c.header for c, cell in zip(flags, row, strict=True) if FLAGS[cell.lower()]]
        if any(row)
        else None
        for row in rows
    ]
    given = [names for names in marked if names is not None]
    if any(len(names) > 1 for names in given) or 2 * sum(map(len, given)) <= len(given):
        return None
    if len({names[0] for names in given if names}) < 2:
        return None
    origin = f"the one-hot columns of {short_list(table for c in flags for table in c.tables)}"
    # pandas names them `label_cat` and `label_dog`.
    stem, *others = {column.header.partition("_")[0] for column in flags}
    prefix = f"{stem}_" if is_class_header(stem.lower()) and not others else ""
    return Classes(origin, [own[0].strip().removeprefix(prefix) if own else "" for own in marked])


def _covers_more(folders: Classes, table: Classes) -> bool:
    return len(set(folders.cells) - {""}) > 1 and folders.cells.count("") < table.cells.count("")


def _varies(cells: Sequence[str], folders: Classes) -> bool:
    return len({cell for cell, own in zip(cells, folders.cells, strict=True) if cell and own}) > 1


def _only_reading(readings: list[Classes]) -> Classes | None:
    if len(readings) < 2:
        return readings[0] if readings else None
    options = (
        f"{reading.origin} ({short_list(reading.cells, 3)}), with "
        + ("--labels folders" if reading.by_folders else f"--label-column {reading.column}")
        for reading in readings[:10]
    )
    raise InvalidDataset(
        f"The classes are ambiguous. They may be {'; or '.join(options)}. Say which."
    )
