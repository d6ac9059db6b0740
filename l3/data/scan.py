"""Builds a dataset's index from its labels and its images, each read once."""

import hashlib
import json
import unicodedata
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from l3.core.pixels import Pixels
from l3.core.progress import Progress
from l3.data.examining import examine_all
from l3.data.formats.files import is_image
from l3.data.formats.folder_classes import TRAIN
from l3.data.formats.layout import Layout
from l3.data.formats.own_masks import read_own_masks
from l3.data.formats.tables import as_number, read_rows
from l3.data.index import BLANK, Index
from l3.data.labelling.columns import LABEL
from l3.data.labelling.findings import Labelling
from l3.data.labelling.reader import read_labelling
from l3.data.options import NO_OPTIONS, ReadOptions
from l3.data.questions import Questions
from l3.data.reading import reading_of
from l3.data.split import split
from l3.errors import InvalidDataset

SKIPPED = -1
"""The `content` number of an image that cannot be read."""


def scan(layout: Layout, progress: Progress, options: ReadOptions = NO_OPTIONS) -> Index:
    if not layout.images:
        example = f" It holds files such as {layout.others[0]!r}." if layout.others else ""
        raise InvalidDataset(f"The dataset has no images.{example} Give it JPEG or PNG files.")
    # Tables come first: their errors show at once, while reading the images is slow.
    labelling, pairs = read_labelling(layout, options), _read_pairs(layout)
    images = examine_all(layout, options, progress)

    kept = images.is_sound
    digests = images.digests[kept]
    _, first_rows, ranks = np.unique(digests.view("V32")[:, 0], True, True)
    content, distinct = ranks.astype(np.int32), digests[first_rows]
    content_of = np.full(len(kept), SKIPPED, np.int32)
    content_of[kept] = content
    names = list(compress(layout.images, kept))

    classes = labelling.classes
    columns = {name: column.cells for name, column in labelling.columns.items()}
    if classes and classes.column is None:
        columns[LABEL] = classes.cells
    levels: dict[str, list[str]] = {}
    codes = np.empty((len(distinct), len(columns)), np.int32)
    for position, (name, cells) in enumerate(columns.items()):
        own = list(compress(cells, kept))
        levels[name], codes[:, position] = _encode(own, content, len(distinct))
    pairs = np.unique(np.sort(content_of[pairs], axis=1), axis=0)
    pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & (pairs[:, 0] != SKIPPED)]
    masks, mask_spans = _pack_masks(layout, images.sizes, content_of, progress)
    asked = (q._replace(image=int(content_of[q.image])) for q in labelling.questions)
    questions = Questions.of(question for question in asked if question.image != SKIPPED)

    has_label = (codes != BLANK).any(1)
    if questions:
        has_label[questions.images] = True
    sides = _sides(labelling, kept, has_label[content])
    trainable = np.bincount(content, [side == "held-out" for side in sides]) == 0
    fingerprints = (
        None if images.feature_width else images.fingerprints[kept.nonzero()[0][first_rows]]
    )
    groups = zip(content.tolist(), compress(labelling.groups, kept), strict=False)
    made = split(
        distinct,
        fingerprints if layout.has_split else None,
        names,
        content,
        groups=[(image, group) for image, group in groups if group],
        given=list(compress(labelling.held_out, kept)),
        folders=sides,
        labelled=has_label if questions else _scorable(labelling, list(levels), codes, trainable),
    )
    held_out = made.held_out[content]
    never_trained = np.array([side == "held-out" for side in sides]) | (made.made_by == "folders")

    pixels = Pixels(range=options.pixel_range or images.pixel_range, pages=options.pages)
    images_digest = hashlib.sha256(distinct.tobytes()).hexdigest()
    by_name = sorted(range(len(levels)), key=list(levels).__getitem__)
    digest = hashlib.sha256(json.dumps([images_digest, levels], sort_keys=True).encode())
    for part in (np.bincount(content), made.held_out, codes[:, by_name], pairs):
        digest.update(part.astype("<i4").tobytes())
    if classes and classes.column not in (None, LABEL):
        digest.update(json.dumps(classes.column).encode())
    if labelling.graph is not None:
        digest.update(json.dumps(labelling.graph).encode())
    if questions:
        digest.update(json.dumps(questions.strings).encode() + questions.codes.tobytes())
    for start, end in mask_spans:
        digest.update(b"%d:" % (end - start) + masks[start:end].tobytes())

    encoded = [name.encode() for name in names]
    ends = np.cumsum([0, *map(len, encoded)])
    return Index(
        digest=digest.hexdigest(),
        images_digest=images_digest,
        levels=levels,
        labelled_by_folders=bool(classes and classes.by_folders),
        has_pairs=bool(layout.files_named("pairs.csv")),
        has_own_masks=bool(len(mask_spans)),
        names=np.frombuffer(b"".join(encoded), np.uint8),
        name_spans=np.stack([ends[:-1], ends[1:]], axis=1),
        digests=digests,
        content=content,
        sizes=images.sizes[kept],
        held_out=held_out,
        codes=codes[content],
        pairs=pairs,
        mask_spans=mask_spans,
        masks=masks,
        graph=labelling.graph,
        has_own_split=made.made_by != "content",
        question_strings=questions.strings,
        question_codes=questions.codes if questions else None,
        absent_questions=labelling.absent_questions,
        question_fault=labelling.question_fault,
        feature_width=images.feature_width,
        record_spans=np.array([*map(layout.records.get, names)]) if images.feature_width else None,
        class_column=(classes.column or LABEL) if classes else None,
        has_derived_label=bool(classes and classes.column is None),
        classes_are_inferred=bool(classes and not classes.is_named),
        label_fault=labelling.fault,
        class_fault=labelling.class_fault,
        never_trained=never_trained & held_out,
        fingerprints=fingerprints,
        pixels=pixels,
        options=options,
        depends_on_pixels=bool(images.deep or images.paged),
        reading=reading_of(names, labelling, images, made, pixels),
    )


def _sides(labelling: Labelling, kept: NDArray[np.bool_], labelled: NDArray[np.bool_]) -> list[str]:
    """Return `train`, `held-out` or `""` for each file. A dataset of only `test` is used whole."""
    sides = list(compress(labelling.sides, kept))
    if TRAIN not in sides and all(compress(sides, labelled)):
        return [""] * len(sides)
    return [side if side in ("", TRAIN) else "held-out" for side in sides]


def _scorable(
    labelling: Labelling, names: list[str], codes: NDArray[np.int32], trainable: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Flag the images that can be scored: those with a class, or else with every usual column.

    A `test.csv` often has every column but the one to learn.
    """
    filled, classes = codes != BLANK, labelling.classes
    if classes and (classes.is_named or classes.by_folders):
        return np.asarray(filled[:, names.index(classes.column or LABEL)])
    training = filled[trainable & filled.any(axis=1)]
    usual = 2 * training.sum(axis=0) > len(training)
    return np.asarray(filled.any(axis=1) & filled[:, usual].all(axis=1))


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
    """Return the levels and each distinct image's code. Copies that disagree are unlabelled."""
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
    """Pack the dataset's own masks into bytes. Identical files share the first one's masks."""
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
