"""Reads the split that label tables give, by a column or by a name such as `test.csv`."""

from l3.data.formats.folder_classes import TEST, TRAIN, side_in, side_named
from l3.data.formats.tables import column_name
from l3.data.labelling.columns import FEW_LEVELS, FLAGS, SPLIT_COLUMNS, is_class_header
from l3.data.labelling.findings import Labelling
from l3.data.labelling.label_tables import LabelTable
from l3.data.options import ReadOptions


def split_sides(
    tables: list[LabelTable], by_folders: list[str], found: Labelling, options: ReadOptions
) -> list[str]:
    """Return each image's side of the split, by its folder, a column, or a table's name."""
    given: dict[int, set[str]] = {}
    for own in tables:
        sides = [own.side] * len(own.rows)
        for column, cells in list(own.table.columns.items()):
            is_chosen = column in map(column_name, options.label_column)
            if not is_chosen and (named := _sides_of_cells(column, cells)):
                sides = [named[cell] for cell in own.table.columns.pop(column)]
                found.split_columns.append(f"the column {column} of {own.table.name}")
        for row, side in zip(own.rows, sides, strict=True):
            if side:
                given.setdefault(row, set()).add(side)
    # `trainval.txt` also lists the images of `val.txt`, so a held-out side wins over `train`.
    sides = [
        side if side not in ("", TRAIN) else max(given.get(row, [side]), key=TRAIN.__ne__)
        for row, side in enumerate(by_folders)
    ]
    # Lists of cross-validation folds would hold every image out.
    if given and all(side not in ("", TRAIN) for side in sides):
        if any(TRAIN in own for own in given.values()):
            found.passed_over.append(("the tables' split", "they hold out every image"))
        found.passed_over += [(column, "it names a split") for column in found.split_columns]
        found.split_columns = []
        return by_folders
    return sides


def _sides_of_cells(column: str, cells: list[str]) -> dict[str, str]:
    """Map a column's values to sides of the split, or return nothing if it gives no split."""
    levels = set(cells)
    if len(levels) > FEW_LEVELS or is_class_header(column):
        return {}
    if column in SPLIT_COLUMNS and any(map(side_named, levels)):
        return {cell: side_in(cell) for cell in levels}
    # Under any header, a column of `Training` and `PublicTest` is a split.
    named = {cell: side_in(cell) for cell in levels}
    sides = {side for cell, side in named.items() if cell}
    if TRAIN in sides and len(sides) > 1 and "" not in sides:
        return named
    # So are flags such as `is_valid`. Without the `is`, `train` may be a one-hot column.
    side = side_named(column.removeprefix("is_")) if column.startswith("is_") else ""
    if not side or not all(cell.lower() in FLAGS for cell in levels):
        return {}
    # `is_valid` may also mark the usable images, which are then the majority.
    if side != TRAIN and 2 * sum(FLAGS[cell.lower()] for cell in cells) > len(cells):
        return {}
    other = TEST if side == TRAIN else TRAIN
    return {cell: side if FLAGS[cell.lower()] else other for cell in levels}
