"""Reads all that a dataset's tables, folders and file names say about its images."""

from contextlib import suppress

from l3.data.formats.folder_classes import Folders, short_list
from l3.data.formats.graph import Edges, read_graph
from l3.data.formats.layout import Layout
from l3.data.formats.question_files import (
    benchmark_files,
    from_benchmark,
    from_table,
)
from l3.data.formats.sidecars import read_sidecars
from l3.data.formats.table_files import SHEETS
from l3.data.formats.tables import table_suffix
from l3.data.labelling.class_source import Column, choose_classes, in_folders
from l3.data.labelling.columns import (
    GROUP,
    LABEL,
    is_free_text,
)
from l3.data.labelling.file_names import labels_in_names
from l3.data.labelling.findings import Labelling, unread_files
from l3.data.labelling.label_tables import READ_ELSEWHERE, LabelTable, TableFinder
from l3.data.labelling.merging import (
    TableConflict,
    chosen_columns,
    merged_columns,
    prefer_metadata,
    without_predictions,
)
from l3.data.labelling.table_splits import split_sides
from l3.data.labelling.units import without_unit
from l3.data.options import FOLDERS, NO_LABELS, ReadOptions
from l3.data.split import HELD_OUT
from l3.errors import InvalidDataset

_PLAIN_TABLES = (".csv", ".tsv", ".jsonl", ".parquet", *SHEETS)


def read_labelling(layout: Layout, options: ReadOptions) -> Labelling:
    """Find a dataset's labels.

    Most problems are recorded in the result instead of raised, since unlabelled images are still
    useful.
    """
    folders = layout.folders(options.class_level)
    found, finder = Labelling(sides=folders.sides), TableFinder(layout, options, folders.sides)
    no_tables = options.labels in ([FOLDERS], [NO_LABELS])
    tables = [] if no_tables else finder.find()
    found.passed_over = finder.passed_over
    found.sides = split_sides(tables, folders.sides, found, options)
    if not options.labels:
        tables = without_predictions(tables, found)
    tables = prefer_metadata(tables, found)
    if not (tables or options.labels) and (sidecars := read_sidecars(layout)):
        del sidecars.columns["file_name"]
        numbered = {name: name for name in sidecars.columns}
        tables = [LabelTable(sidecars, list(range(len(layout.images))), "", True, numbered)]
        finder.opened |= {name for name in layout.others if name.endswith((".cls", ".json"))}
    asking = [own for own in tables if "question" in own.table.columns]
    try:
        if finder.fault:
            raise InvalidDataset(finder.fault)
        found.columns = chosen_columns(merged_columns(tables, layout), tables, options, found)
    except TableConflict as error:
        if error.is_within_metadata:
            raise InvalidDataset(str(error)) from None
        found.fault = str(error)
    except InvalidDataset as error:
        found.fault = (
            f"{error} If the labels are elsewhere, give --labels FILE or --labels folders."
        )
    if found.columns.keys() <= {GROUP, HELD_OUT} and not (options.labels or found.fault):
        named, found.graph = labels_in_names(layout.images)
        own = {k: Column(cells, k, ["the files' names"], True) for k, cells in named.items()}
        found.columns = own | found.columns
    for name, column in found.columns.items():
        _drop_unit(name, column.cells)
    found.groups = found.columns.pop(GROUP).cells if GROUP in found.columns else []
    found.held_out = found.columns.pop(HELD_OUT).cells if HELD_OUT in found.columns else []
    # Without labels there is nothing to score, and a graph is of no use.
    if found.columns and layout.files_named("graph.json") and not options.label_column:
        found.graph = _read_graph(layout, list(found.columns))
    if not found.fault and options.labels != [NO_LABELS]:
        _read_classes(found, folders, options)
        _read_questions(found, layout, asking)
    if found.classes:
        beside = folders.sides_beside(found.classes.cells)
        found.sides = [side or own for side, own in zip(found.sides, beside, strict=True)]
    read = finder.opened.union(layout.files_named(*READ_ELSEWHERE))
    if found.questions:
        read = read.union(*benchmark_files(layout))
    if not layout.records:
        unread = [name for name in layout.others if name not in read]
        left = {name for name in unread if options.labels and table_suffix(name) in _PLAIN_TABLES}
        found.passed_over += [(short_list(left, 10), "--labels names others")] * bool(left)
        found.passed_over += unread_files(name for name in unread if name not in left)
    return found


def _drop_unit(name: str, cells: list[str]) -> None:
    """Strip the unit from values such as `12.5 mm`, which would be taken for free text."""
    levels = sorted(set(cells) - {""})
    if is_free_text(levels, sum(map(bool, cells))):
        with suppress(InvalidDataset):
            plain = dict(zip(levels, without_unit(name, levels), strict=True))
            cells[:] = [plain.get(cell, "") for cell in cells]


def _read_classes(found: Labelling, folders: Folders, options: ReadOptions) -> None:
    try:
        if options.labels == [FOLDERS]:
            found.classes = in_folders(folders)
        else:
            in_table = bool(found.columns and (options.labels or options.label_column))
            found.classes = choose_classes(
                found.columns, None if in_table else folders, are_chosen=bool(options.label_column)
            )
    except InvalidDataset as error:
        found.class_fault = str(error)
    if found.classes and found.classes.completed_by == LABEL:
        del found.columns[LABEL]
    if found.classes and found.classes.column is None and LABEL in found.columns:
        tables = short_list(found.columns.pop(LABEL).tables)
        found.passed_over.append((f"column label of {tables}", "the folders give the classes"))


def _read_questions(found: Labelling, layout: Layout, asking: list[LabelTable]) -> None:
    try:
        asked, absent = from_benchmark(layout)
        asked += (question for own in asking for question in from_table(own.table, own.rows))
        found.questions, found.absent_questions = asked, absent
    except InvalidDataset as error:
        if not (found.columns or found.classes):
            raise
        # The user may want only the other labels, for another task.
        found.question_fault = str(error)


def _read_graph(layout: Layout, columns: list[str]) -> Edges:
    first, *others = layout.files_named("graph.json")
    graph = read_graph(layout.root / first, first, columns)
    for name in others:
        if read_graph(layout.root / name, name, columns) != graph:
            raise InvalidDataset(f"{first} and {name} give different graphs. Keep one.")
    return graph
