"""All that a dataset's tables, folders and file names say about its images."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from l3.data.class_source import Classes, Column, choose_classes, in_folders
from l3.data.columns import (
    FEW_LEVELS,
    FLAGS,
    GROUP,
    LABEL,
    SPLIT_COLUMNS,
    is_class_header,
    is_free_text,
)
from l3.data.formats.folder_classes import TEST, TRAIN, Folders, few, side_in, side_named
from l3.data.formats.graph import Edges, read_graph
from l3.data.formats.label_tables import READ_ELSEWHERE, LabelTable, TableFinder, find_column
from l3.data.formats.layout import Layout
from l3.data.formats.named import labels_in_names
from l3.data.formats.question_files import (
    benchmark_files,
    from_benchmark,
    from_table,
    is_about_questions,
)
from l3.data.formats.sidecars import read_sidecars
from l3.data.formats.table_files import SHEETS
from l3.data.formats.tables import column_name
from l3.data.options import FOLDERS, NO_LABELS, ReadOptions
from l3.data.questions import Question
from l3.data.split import HELD_OUT
from l3.data.units import without_unit
from l3.errors import InvalidDataset

_PLAIN_TABLES = (".csv", ".tsv", ".jsonl", ".parquet", *SHEETS)
_GUESSES = frozenset({"confidence", "probability", "prob", "prediction", "predicted", "pred"})
_TRUTH = re.compile(r"label|annot|truth|metadata", re.IGNORECASE)


@dataclass
class Labelling:
    """Lists have an entry for each image of the layout, or are empty."""

    columns: dict[str, Column] = field(default_factory=dict)
    classes: Classes | None = None
    groups: list[str] = field(default_factory=list)
    held_out: list[str] = field(default_factory=list)
    sides: list[str] = field(default_factory=list)
    split_columns: list[str] = field(default_factory=list)
    graph: Edges | None = None
    questions: list[Question] = field(default_factory=list)
    absent_questions: int = 0
    passed_over: list[tuple[str, str]] = field(default_factory=list)
    """What was not read, each with the reason."""
    fault: str | None = None
    """Why no labels could be read. The images are still good to adapt on and to predict."""
    class_fault: str | None = None
    question_fault: str | None = None


def read_labelling(layout: Layout, options: ReadOptions) -> Labelling:
    folders = layout.folders(options.class_level)
    found, finder = Labelling(sides=folders.sides), TableFinder(layout, options, folders.sides)
    no_tables = options.labels in ([FOLDERS], [NO_LABELS])
    tables = [] if no_tables else finder.find()
    found.passed_over = finder.passed_over
    found.sides = _sides(tables, folders.sides, found, options)
    if not options.labels:
        tables = _without_predictions(tables, found)
    tables = _without_rivals_of_metadata(tables, found)
    if not (tables or options.labels) and (sidecars := read_sidecars(layout)):
        del sidecars.columns["file_name"]
        numbered = {name: name for name in sidecars.columns}
        tables = [LabelTable(sidecars, list(range(len(layout.images))), "", True, numbered)]
        finder.opened |= {name for name in layout.others if name.endswith((".cls", ".json"))}
    asking = [own for own in tables if "question" in own.table.columns]
    try:
        if finder.fault:
            raise InvalidDataset(finder.fault)
        found.columns = _chosen(_merged(tables, layout), tables, options, found)
    except _Conflict as error:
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
        left = {name for name in unread if options.labels and name.lower().endswith(_PLAIN_TABLES)}
        found.passed_over += [(few(left, 10), "--labels names others")] * bool(left)
        found.passed_over += unread_files(name for name in unread if name not in left)
    return found


class _Conflict(InvalidDataset):
    """Two rows give one image different values."""

    is_within_metadata = False


def _sides(
    tables: list[LabelTable], by_folders: list[str], found: Labelling, options: ReadOptions
) -> list[str]:
    """Each image's side: by its folder, a `split` column, or a table such as `test.csv`."""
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
    # `trainval.txt` lists the images of `val.txt` too, but lists of folds hold every image out.
    sides = [
        side if side not in ("", TRAIN) else max(given.get(row, [side]), key=TRAIN.__ne__)
        for row, side in enumerate(by_folders)
    ]
    if given and all(side not in ("", TRAIN) for side in sides):
        if any(TRAIN in own for own in given.values()):
            found.passed_over.append(("the tables' split", "they hold out every image"))
        found.passed_over += [(column, "it names a split") for column in found.split_columns]
        found.split_columns = []
        return by_folders
    return sides


def _sides_of_cells(column: str, cells: list[str]) -> dict[str, str]:
    """The side that each of a column's values stands for, if the column gives a split."""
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
    # `is_valid` may also mark the sound images, which are then the most.
    if side != TRAIN and 2 * sum(FLAGS[cell.lower()] for cell in cells) > len(cells):
        return {}
    other = TEST if side == TRAIN else TRAIN
    return {cell: side if FLAGS[cell.lower()] else other for cell in levels}


def _without_predictions(tables: list[LabelTable], found: Labelling) -> list[LabelTable]:
    """A table with a model's confidences is no rival of others, unless its name says so."""
    sure = [
        own
        for own in tables
        if _GUESSES.isdisjoint(own.table.columns)
        or own.side
        or _TRUTH.search(posixpath.basename(own.table.name))
    ]
    described = {row for own in sure if own.table.columns for row in own.rows}
    kept = []
    for own in tables:
        if any(own is other for other in sure) or described.isdisjoint(own.rows):
            kept.append(own)
        else:
            found.passed_over.append((own.table.name, "its columns say that it holds predictions"))
    return kept


def _without_rivals_of_metadata(tables: list[LabelTable], found: Labelling) -> list[LabelTable]:
    """Beside `metadata.csv`, another table counts only for other images, or for its classes."""
    described = {row for own in tables if own.is_metadata for row in own.rows}
    has_classes = any(is_class_header(c) for t in tables if t.is_metadata for c in t.table.columns)
    kept = []
    for own in tables:
        adds_classes = not has_classes and any(map(is_class_header, own.table.columns))
        if not own.table.columns:
            continue
        if own.is_metadata or adds_classes or described.isdisjoint(own.rows):
            kept.append(own)
        else:
            found.passed_over.append((own.table.name, "a metadata table describes its images"))
    return kept


def _merged(tables: list[LabelTable], layout: Layout) -> dict[str, Column]:
    """A cell for every image in each column that is not wholly blank."""
    columns: dict[str, Column] = {}
    for own in tables:
        table = own.table
        for name, cells in _about_images(own).items():
            if not any(cells):
                continue
            blank = Column([], table.headers.get(name, name), [], own.is_metadata)
            column = columns.setdefault(name, blank)
            column.cells.extend([""] * (len(layout.images) - len(column.cells)))
            for at, (row, cell) in enumerate(zip(own.rows, cells, strict=True)):
                if cell and column.cells[row] not in ("", cell):
                    raise _conflict(own, at, name, column, layout.images[row])
                column.cells[row] = cell or column.cells[row]
            column.tables.append(table.name)
    return columns


def _conflict(own: LabelTable, at: int, name: str, column: Column, image: str) -> _Conflict:
    row, cells = own.rows[at], own.table.columns[name]
    is_within = any(cells[other] for other in range(at) if own.rows[other] == row)
    error = _Conflict(
        f"{own.table.place(at)} gives {image} the {name} {cells[at]!r}, and "
        f"{'another row' if is_within else few(column.tables)} gives it {column.cells[row]!r}. "
        + ("Keep one." if is_within else "Say which table to read, with --labels FILE.")
    )
    error.is_within_metadata = own.is_metadata and column.is_of_metadata
    return error


def _about_images(own: LabelTable) -> dict[str, list[str]]:
    """In a table of questions, a column that differs between an image's rows is not the image's."""
    if "question" not in own.table.columns:
        return own.table.columns
    return {
        name: cells
        for name, cells in own.table.columns.items()
        if not is_about_questions(name)
        and (
            name in (LABEL, GROUP, HELD_OUT)
            or len(set(zip(own.rows, cells, strict=True))) == len(set(own.rows))
        )
    }


def _chosen(
    columns: dict[str, Column], tables: list[LabelTable], options: ReadOptions, found: Labelling
) -> dict[str, Column]:
    """The columns that `--label-column` names, if it is given."""
    if not (options.label_column and tables):
        return columns
    numbered = {k: v for own in reversed(tables) for k, v in own.numbered.items() if v in columns}
    numbered |= {name: name for name in columns}
    kept = [GROUP, HELD_OUT]
    for given in options.label_column:
        for wanted in [given] if column_name(given) in columns else given.split(","):
            if not (name := find_column(wanted, numbered)):
                raise _Conflict(
                    f"--label-column is {wanted!r}, and the columns of "
                    f"{few(own.table.name for own in tables)} are: {few(columns, 40)}."
                )
            kept.append(name)
    if others := few(columns.keys() - kept, 20):
        found.passed_over.append((f"the columns {others}", "--label-column names others"))
    return {name: column for name, column in columns.items() if name in kept}


def _drop_unit(name: str, cells: list[str]) -> None:
    """Makes numbers of many different values such as `12.5 mm`, which would pass for free text."""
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
        tables = few(found.columns.pop(LABEL).tables)
        found.passed_over.append((f"column label of {tables}", "the folders give the classes"))


def _read_questions(found: Labelling, layout: Layout, asking: list[LabelTable]) -> None:
    try:
        asked, absent = from_benchmark(layout)
        asked += (question for own in asking for question in from_table(own.table, own.rows))
        found.questions, found.absent_questions = asked, absent
    except InvalidDataset as error:
        if not (found.columns or found.classes):
            raise
        # Another task may be all that its other labels are wanted for.
        found.question_fault = str(error)


def _read_graph(layout: Layout, columns: list[str]) -> Edges:
    first, *others = layout.files_named("graph.json")
    graph = read_graph(layout.root / first, first, columns)
    for name in others:
        if read_graph(layout.root / name, name, columns) != graph:
            raise InvalidDataset(f"{first} and {name} give different graphs. Keep one.")
    return graph


def unread_files(names: Iterable[str]) -> list[tuple[str, str]]:
    """The files that were not read, counted by their endings."""
    examples: dict[str, list[str]] = {}
    counts: Counter[str] = Counter()
    for name in names:
        counts[suffix := posixpath.splitext(name)[1].lower()] += 1
        if counts[suffix] <= 3:
            examples.setdefault(suffix, []).append(name)
    return [
        (
            ", ".join(examples[suffix])
            if count <= 3
            else f"{count:,} {suffix or 'other'} files such as {examples[suffix][0]}",
            "not an image or a label table that l3 reads",
        )
        for suffix, count in counts.most_common(50)
    ]
