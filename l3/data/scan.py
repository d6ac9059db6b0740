"""Reading and checking every file of a dataset, once, to build its index."""

import hashlib
import json
import os
import unicodedata
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from l3.data.files import is_image
from l3.data.graph import Edges, read_graph
from l3.data.images import checked_size, read_file
from l3.data.index import BLANK, Index
from l3.data.layout import Layout
from l3.data.named import labels_in_names
from l3.data.own_masks import read_own_masks
from l3.data.question_files import from_benchmark, from_table, is_about_questions
from l3.data.questions import Questions
from l3.data.regions import read_record, read_regions
from l3.data.sidecars import read_sidecars
from l3.data.split import HELD_OUT, as_given, hold_out
from l3.data.tables import Table, as_number, read_rows, read_table
from l3.errors import InvalidDataset, InvalidImage
from l3.progress import Progress

LABEL = "label"
GROUP = "group"
_THREADS = min(4, os.cpu_count() or 1)
_BATCH = 16
_NAMED_FAILURES = 5


def scan(layout: Layout, progress: Progress) -> Index:
    if not layout.images:
        example = f" It holds files such as {layout.others[0]!r}." if layout.others else ""
        raise InvalidDataset(f"The dataset has no images.{example} Give it JPEG or PNG files.")
    # Tables come first: their faults show in a moment, and reading the images takes long.
    columns, tables = _read_metadata(layout)
    graph = None
    if columns.keys() <= {GROUP, HELD_OUT}:
        named, graph = labels_in_names(layout.images)
        columns = named | columns
    pairs = _read_pairs(layout)
    groups, given_split = columns.pop(GROUP, []), columns.pop(HELD_OUT, [])
    # Without labels there is nothing to score, and a graph is of no use.
    if columns and layout.files_named("graph.json"):
        graph = _read_graph(layout, list(columns))
    labelled_by_folders = LABEL not in columns and any(classes := layout.folder_classes())
    if labelled_by_folders:
        columns[LABEL] = classes
    question_fault = None
    try:
        asked, absent_questions = from_benchmark(layout)
        asked += (question for table in tables for question in from_table(*table))
    except InvalidDataset as error:
        if not columns:
            raise
        # Another task may be all that its other labels are wanted for.
        asked, absent_questions, question_fault = [], 0, str(error)

    digests, sizes, feature_width = _read_images(layout, progress)
    _, first_rows, ranks = np.unique(digests.view("V32")[:, 0], True, True)
    content, distinct = ranks.astype(np.int32), digests[first_rows]
    members = [(int(content[row]), name) for row, name in enumerate(groups) if name]
    held_out = as_given(given_split, content) if given_split else hold_out(distinct, members)
    levels: dict[str, list[str]] = {}
    codes = np.empty((len(distinct), len(columns)), np.int32)
    for position, (name, cells) in enumerate(columns.items()):
        levels[name], codes[:, position] = _encode(cells, content, len(distinct))
    pairs = np.unique(np.sort(content[pairs], axis=1), axis=0)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    masks, mask_spans = _pack_masks(layout, sizes, content, progress)

    questions = Questions.of(q._replace(image=int(content[q.image])) for q in asked)

    images_digest = hashlib.sha256(distinct.tobytes()).hexdigest()
    by_name = sorted(range(len(levels)), key=list(levels).__getitem__)
    digest = hashlib.sha256(json.dumps([images_digest, levels], sort_keys=True).encode())
    for part in (np.bincount(content), held_out, codes[:, by_name], pairs):
        digest.update(part.astype("<i4").tobytes())
    if graph is not None:
        digest.update(json.dumps(graph).encode())
    if questions:
        digest.update(json.dumps(questions.strings).encode() + questions.codes.tobytes())
    for start, end in mask_spans:
        digest.update(b"%d:" % (end - start) + masks[start:end].tobytes())

    names = [name.encode() for name in layout.images]
    ends = np.cumsum([0, *map(len, names)])
    return Index(
        digest=digest.hexdigest(),
        images_digest=images_digest,
        levels=levels,
        labelled_by_folders=labelled_by_folders,
        has_pairs=bool(layout.files_named("pairs.csv")),
        has_own_masks=bool(len(mask_spans)),
        names=np.frombuffer(b"".join(names), np.uint8),
        name_spans=np.stack([ends[:-1], ends[1:]], axis=1),
        digests=digests,
        content=content,
        sizes=sizes,
        held_out=held_out[content],
        codes=codes[content],
        pairs=pairs,
        mask_spans=mask_spans,
        masks=masks,
        graph=graph,
        has_own_split=bool(given_split),
        question_strings=questions.strings,
        question_codes=questions.codes if questions else None,
        absent_questions=absent_questions,
        question_fault=question_fault,
        feature_width=feature_width,
        record_spans=np.array([*map(layout.records.get, layout.images)]) if feature_width else None,
    )


def _read_images(
    layout: Layout, progress: Progress
) -> tuple[NDArray[np.uint8], NDArray[np.int32], int]:
    """Digests, sizes, and the width of any features that stand for the images."""
    count = len(layout.images)
    digests, sizes = np.empty((count, 32), np.uint8), np.empty((count, 2), np.int32)
    failures: dict[int, str] = {}
    widths: dict[int, str] = {}

    def read_batch(start: int) -> None:
        for row in range(start, min(start + _BATCH, count)):
            name = layout.images[row]
            try:
                if layout.records:
                    data = read_record(layout.root, name, *layout.records[name])
                    regions = read_regions(data, name)
                    sizes[row], widths[regions.features.shape[1]] = regions.size, name
                else:
                    data = read_file(layout.root / name, name)
                    sizes[row] = checked_size(data, name)
                digests[row] = np.frombuffer(hashlib.sha256(data).digest(), np.uint8)
            except InvalidImage as error:
                failures[row] = str(error)

    stride = _BATCH * _THREADS
    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, count, stride):
            progress("Reading images", start, count)
            list(pool.map(read_batch, range(start, min(start + stride, count), _BATCH)))
            if len(failures) >= _NAMED_FAILURES:
                break
    if failures:
        raise InvalidImage("\n".join(failures[row] for row in sorted(failures)[:_NAMED_FAILURES]))
    if len(widths) > 1:
        found = " and ".join(f"{name} has {width}" for width, name in sorted(widths.items())[:2])
        raise InvalidDataset(f"Every region needs the same number of values, but {found}.")
    progress("Reading images", count, count)
    return digests, sizes, max(widths, default=0)


def _read_metadata(layout: Layout) -> tuple[dict[str, list[str]], list[tuple[Table, list[int]]]]:
    """A cell for every image in each column that is not wholly blank; and tables of questions."""
    questions = []
    columns: dict[str, list[str]] = defaultdict(lambda: [""] * len(layout.images))
    names = layout.files_named("metadata.csv", "metadata.jsonl", "metadata.parquet")
    tables = (read_table(layout.root / name, name, key="file_name") for name in names)
    for table in tables if names else filter(None, [read_sidecars(layout)]):
        name = table.name
        if "file_name" not in table.columns:
            raise InvalidDataset(
                f"{name} has no file_name column. Its columns are: {', '.join(table.columns)}."
            )
        written = table.columns.pop("file_name")
        rows = [layout.row_of(file, name, table.place(at)) for at, file in enumerate(written)]
        if "question" in table.columns:
            questions.append((replace(table, columns=dict(table.columns)), rows))
            _drop_columns_of_questions(table, rows)
        for column, cells in table.columns.items():
            for at, (row, cell) in enumerate(zip(rows, cells, strict=True)):
                if not cell:
                    continue
                if columns[column][row] not in ("", cell):
                    raise InvalidDataset(
                        f"{table.place(at)} gives {written[at]} the {column} {cell!r}, and "
                        f"another row gives it {columns[column][row]!r}. Keep one."
                    )
                columns[column][row] = cell
    return dict(columns), questions


def _drop_columns_of_questions(table: Table, rows: list[int]) -> None:
    """Those that differ between an image's rows, such as a question's id, are not the image's."""
    for column, cells in list(table.columns.items()):
        differs = len(set(zip(rows, cells, strict=True))) > len(set(rows))
        if is_about_questions(column) or (differs and column not in (LABEL, GROUP, HELD_OUT)):
            del table.columns[column]


def _read_graph(layout: Layout, columns: list[str]) -> Edges:
    first, *others = layout.files_named("graph.json")
    graph = read_graph(layout.root / first, first, columns)
    for name in others:
        if read_graph(layout.root / name, name, columns) != graph:
            raise InvalidDataset(f"{first} and {name} give different graphs. Keep one.")
    return graph


def _read_pairs(layout: Layout) -> NDArray[np.int64]:
    pairs = []
    for name in layout.files_named("pairs.csv"):
        rows, _ = read_rows(layout.root / name, name)
        has_header = bool(rows) and not any(map(is_image, rows[0][1]))
        for line, cells in rows[has_header:]:
            if has_header:
                cells = [cell for cell, head in zip(cells, rows[0][1], strict=False) if head]
            files, place = list(filter(None, cells)), f"{name}, line {line}"
            if len(files) > 2:
                files = list(filter(is_image, files))
            if len(files) != 2:
                raise InvalidDataset(f"{place} must name two images, and has {cells}.")
            pairs.append([layout.row_of(file, name, place) for file in files])
    return np.array(pairs, np.int64).reshape(-1, 2)


def _encode(
    cells: list[str], content: NDArray[np.int32], count: int
) -> tuple[list[str], NDArray[np.int32]]:
    """Levels, and a code for each distinct image. Copies that disagree leave it unlabelled."""
    level_of = {cell: unicodedata.normalize("NFC", cell) for cell in set(cells) if cell}
    levels = sorted(set(level_of.values()))
    if all(as_number(level) is not None for level in levels):
        levels.sort(key=float)
    places = {level: place for place, level in enumerate(levels)}
    codes = np.array([places[level_of[cell]] if cell else BLANK for cell in cells], np.int32)
    given = codes != BLANK
    lowest, highest = np.full(count, len(levels), np.int32), np.full(count, BLANK, np.int32)
    np.minimum.at(lowest, content[given], codes[given])
    np.maximum.at(highest, content[given], codes[given])
    return levels, np.where(lowest == highest, highest, BLANK)


def _pack_masks(
    layout: Layout, sizes: NDArray[np.int32], content: NDArray[np.int32], progress: Progress
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Of an image's copies, the first that has masks gives them to all."""
    records = bytearray()
    spans = np.zeros((content.max() + 1, 2), np.int64)
    done = 0
    for done, (row, masks) in enumerate(read_own_masks(layout, sizes), 1):
        progress("Reading masks", done, len(content))
        if masks and not spans[content[row], 1]:
            start = len(records)
            records += masks.to_bytes()
            spans[content[row]] = start, len(records)
    return np.frombuffer(records, np.uint8), spans if done else spans[:0]
