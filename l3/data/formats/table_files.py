"""Reads a file of any name as tables: delimited text, lists, JSON, Parquet and spreadsheets."""

import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from l3.data.formats import label_studio, parquet, tables
from l3.data.formats.files import SUFFIXES, is_image
from l3.data.formats.folder_classes import words_of
from l3.data.formats.tables import Rows, Table, as_number, column_name
from l3.errors import InvalidDataset

SHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
LISTS = (".txt", ".lst", ".list", ".dat", ".data", ".labels", "")
TABLES = (".csv", ".tsv", ".tab", *tables.JSON_LINES, ".json", ".parquet", *SHEETS, *LISTS)
_HEAD_BYTES = 2**14
_LOOKAHEAD = 50
_IMAGE_WORDS = frozenset(
    {"file", "filename", "filepath", "fname", "image", "imageid", "img", "photo", "picture"}
    | {"frame", "path"}
)
_KEY_WORDS = _IMAGE_WORDS | {"id", "name", "code", "index", "no", "number"}
_ENDS_A_NAME = re.compile(rf"(.*?({'|'.join(map(re.escape, SUFFIXES))}))\s+(.*)", re.IGNORECASE)

IsImageName = Callable[[str], bool]
"""A function that tells whether a name is that of an image in the dataset."""


def is_image_header(header: str) -> bool:
    """Whether a header suggests a column of images, as `image_id` and `Photo` do."""
    words = set(words_of(header))
    return words <= _KEY_WORDS and not words.isdisjoint(_IMAGE_WORDS)


def is_key_header(header: str) -> bool:
    """Whether a header suggests a column of images, or of any identifiers, as `id` does."""
    return bool(words := words_of(header)) and _KEY_WORDS.issuperset(words)


def may_name_images(path: Path, knows: IsImageName) -> bool:
    """Whether a file is worth reading as a table, going by its first lines."""
    suffix = tables.table_suffix(path.name)
    if not path.is_file() or suffix in SHEETS:
        return path.is_file()
    if suffix == ".parquet":
        return parquet.is_a_table(path, path.name)
    with tables.open_bytes(path, path.name, _HEAD_BYTES) as file:
        # Text in another encoding must be found too, so that it can be refused by name.
        head = file.read(_HEAD_BYTES).replace(b"\0", b"").decode(errors="ignore")
    if suffix == ".json" and '"question_id"' in head:
        return False

    def mentions(line: str) -> bool:
        cells = [cell.strip() for cell in re.split(r'[,;\t|"]', line)]
        words = (*cells, *(word for cell in cells for word in cell.split()[:2]))
        return any(is_image(word) or knows(word) for word in words if word)

    lines = [mentions(line) for line in head.splitlines() if line.strip()]
    if suffix in LISTS:
        return 2 * sum(lines) >= len(lines) > 0
    return any(lines) or (suffix in (".csv", ".tsv") and _ids_name_images(path, knows))


def _ids_name_images(path: Path, knows: IsImageName) -> bool:
    """Whether a first column of ids names any image.

    A table may cover many more images than the dataset has, so all of it is searched.
    """
    with io.TextIOWrapper(tables.open_bytes(path, path.name), "utf-8-sig", "ignore") as file:
        ids = (re.split(r"[,;\t|]", line, maxsplit=1)[0].strip('" \n') for line in file)
        return is_key_header(next(ids, "")) and any(map(knows, ids))


def tables_in(
    path: Path, name: str, knows: IsImageName, header: Sequence[str]
) -> Iterator[tuple[Table, str]]:
    """Yield each table in a file, with its delimiter.

    `header` names the columns of a table that has no header.
    """
    suffix = tables.table_suffix(path.name)
    if suffix == ".json":
        if records := _json_records(path, name):
            yield tables.table_of(name, enumerate(records, 1)), ""
    elif table := tables.read_records(path, name):
        yield table, ""
    elif suffix in SHEETS:
        sheets = {title: rows for title, rows in _sheets(path, name) if rows}
        for title, rows in sheets.items():
            own = name if len(sheets) == 1 else f"{name}[{title}]"
            yield _with_header(own, rows, ",", knows, header), ","
    else:
        rows, delimiter = _text_rows(path, name, knows)
        if not rows:
            raise tables.empty(name)
        yield _with_header(name, rows, delimiter, knows, header), delimiter


def _text_rows(path: Path, name: str, knows: IsImageName) -> tuple[Rows, str]:
    """Read a text file as delimited rows, or as a list whose cells are separated by spaces."""
    rows, delimiter = tables.read_rows(path, name)
    cells = [cell for _, row in rows[:_LOOKAHEAD] for cell in row]
    if listed := _class_first(rows, knows):
        return listed, " "
    is_a_list = any(" " in cell and any(map(knows, _spaced(cell))) for cell in cells)
    if not is_a_list or any(knows(cell) for cell in cells if as_number(cell) is None):
        return rows, delimiter
    if any(len(row) > 1 and knows(row[0]) for _, row in rows[:_LOOKAHEAD]):
        return rows, delimiter
    if all(len(row) > 1 and _is_name_and_number(row[0]) for _, row in rows[:_LOOKAHEAD]):
        return [(number, (*_spaced(first), *rest)) for number, (first, *rest) in rows], delimiter
    with tables.open_text(path, name) as file:
        lines = enumerate(map(str.strip, file), 1)
        rows = [(number, _spaced(line)) for number, line in lines if line and line[0] != "#"]
    # CelebA's lists start with their length.
    rows = rows[rows[0][1] == (str(len(rows) - 2),) :]
    # What follows the name is one class, such as `golden retriever`, unless it has numbers.
    wide: Rows = [(number, (first, *" ".join(rest).split())) for number, (first, *rest) in rows]
    if len({len(row) for _, row in wide[1:]}) == 1:
        columns = zip(*(row[1:] for _, row in wide[1:]), strict=True)
        if any(all(as_number(tables.plain_signs(c)) is not None for c in own) for own in columns):
            return wide, " "
    return rows, " "


def _class_first(rows: Rows, knows: IsImageName) -> Rows:
    """Read a list that has a class and then a path on each line, or return no rows."""
    for _, (line, *more) in rows[:_LOOKAHEAD]:
        first, _, name = line.partition(" ")
        if more or not (is_image(name) and knows(name.strip())) or is_image(first):
            return []
        if knows(line) and not first.isdecimal():
            return []  # The path may have a space in it.
    listed: Rows = [(number, tuple(row[0].split(maxsplit=1))) for number, row in rows]
    # Numbers that never repeat are ids, as in CUB's images.txt.
    return listed if len({row[0] for _, row in listed}) < len(listed) else []


def _is_name_and_number(cell: str) -> bool:
    """Whether a cell starts a line such as `0.jpg -1.5,2018-07-01`, and not `0.jpg -1,5`."""
    name, *rest = _spaced(cell) or ("",)
    return is_image(name) and any("." in own and as_number(own) is not None for own in rest)


def _spaced(line: str) -> tuple[str, ...]:
    """Split a line of a list after the image's name, which may contain spaces."""
    found = _ENDS_A_NAME.fullmatch(line)
    return (found[1], found[3]) if found else tuple(line.split(maxsplit=1))


def _with_header(
    name: str, rows: Rows, delimiter: str, knows: IsImageName, given: Sequence[str]
) -> Table:
    at = _header_at(rows, knows)
    header, body = list(rows[at][1]) if at >= 0 else [], rows[at + 1 :]
    if not header:
        width = max(len(cells) for _, cells in body)
        filled = max(at + 1 for _, cells in body for at, cell in enumerate(cells) if cell)
        if given and not filled <= len(given) <= width:
            raise InvalidDataset(
                f"--header has {len(given)} names, but {name} has {filled} columns."
            )
        header = list(given) or tables.numbered_header(filled)
    elif body and all(len(cells) == len(header) + 1 and is_image(cells[0]) for _, cells in body):
        # R writes no header over its rows' names. Decimal commas could also make a cell too many.
        if not any(map(is_key_header, header)) and delimiter in " \t":
            header.insert(0, "file_name")
    elif not header[0] and body and as_number(body[0][1][0]) is None and knows(body[0][1][0]):
        header[0] = "file_name"  # pandas writes its index under no name.
    return tables.table_from(name, header, body, delimiter)


def _header_at(rows: Rows, knows: IsImageName) -> int:
    """Return the index of the header row, or -1 if the table has none."""
    top = [cells for _, cells in rows[:_LOOKAHEAD]]
    for at, cells in enumerate(top):
        if "file_name" in map(column_name, cells):
            return at
    for at, cells in enumerate(top):
        if any(is_image(cell) or (as_number(cell) is None and knows(cell)) for cell in cells):
            above = top[:at]
            break
    else:
        above = top[:1] if any(map(knows, top[0])) else top
    keyed = [at for at, cells in enumerate(above) if any(map(is_key_header, cells))]
    if keyed:
        return keyed[0]

    def is_data(at: int) -> bool:
        if list(top[at]) == [str(number) for number in range(len(top[at]))] and len(top[at]) > 1:
            return False  # These are the names that pandas gives to columns.
        below = {pair for cells in top[at + 1 :] for pair in enumerate(cells)}
        filled = [(place, cell) for place, cell in enumerate(top[at]) if cell]
        return any(as_number(cell) is not None or (place, cell) in below for place, cell in filled)

    headers = [at for at in range(len(above)) if not is_data(at)]
    return (headers[0] if above is top else headers[-1]) if headers else -1


def _sheets(path: Path, name: str) -> Iterator[tuple[str, Rows]]:
    from python_calamine import CalamineError, CalamineWorkbook

    can_merge = path.suffix.lower() != ".ods"
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as packed:
                tables.check_size(name, sum(member.file_size for member in packed.infolist()))
        with CalamineWorkbook.from_path(path) as book:
            for title in book.sheet_names:
                sheet = book.get_sheet_by_name(title, load_merged_cells=can_merge)
                grid = sheet.to_python(skip_empty_area=False)
                # A label that is merged down a column is that of each of its rows.
                for (top, left), (bottom, _) in sheet.merged_cell_ranges if can_merge else ():
                    for row in grid[top + 1 : bottom + 1]:
                        row[left : left + 1] = grid[top][left : left + 1]
                rows = enumerate((tuple(map(_as_text, row)) for row in grid), 1)
                yield title, tables.without_titles([row for row in rows if any(row[1])])
    except (CalamineError, zipfile.BadZipFile, OSError) as error:
        raise InvalidDataset(
            f"{name} cannot be read as a spreadsheet: {error}. Save it again, or as CSV."
        ) from None


def _as_text(value: Any) -> str:
    """Convert a spreadsheet cell to text. A spreadsheet stores the id 17 as 17.0."""
    is_whole = isinstance(value, float) and value.is_integer()
    return str(int(value) if is_whole else value).strip()


def _json_records(path: Path, name: str) -> list[dict[str, Any]]:
    """Read the records of a JSON table, or return none if the file is not a table.

    It may hold a list of records, an object of columns, or an object keyed by image name.
    """
    tables.check_size(name, path.stat().st_size)
    with tables.open_text(path, name) as file:
        text = file.read()
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") == "Extra data":
            return [record for _, record in tables.json_lines(path, name)]
        raise InvalidDataset(f"{name} is not JSON: {error}.") from None
    if isinstance(document, dict) and (records := _from_columns(document)):
        return records
    if isinstance(document, dict):
        # The rows may lie under one key. COCO's files, which have several lists, are not tables.
        lists = [own for own in document.values() if isinstance(own, list)]
        if len(lists) == 1 and lists[0] and all(isinstance(row, dict | list) for row in lists[0]):
            document = lists[0]
    if isinstance(document, list) and all(isinstance(r, list) and len(r) == 2 for r in document):
        return [{"file_name": image, "label": label} for image, label in document]
    if isinstance(document, dict):
        return [
            {"label": value, "file_name": key} if not isinstance(value, dict) else
            value | {"file_name": key}
            for key, value in document.items()
        ]  # fmt: skip
    is_records = isinstance(document, list) and all(isinstance(row, dict) for row in document)
    if is_records and label_studio.is_export(document):
        return list(label_studio.flattened(document))
    return document if is_records else []


def _from_columns(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Convert an object of columns, as pandas writes it, to records. Other objects give none."""
    columns = [list(own.values()) if isinstance(own, dict) else own for own in document.values()]
    # An object of each image's record has the same shape, with names such as `img1`.
    has_key = any(is_key_header(key) and not re.search(r"[\d.]", key) for key in document)
    if not has_key or not all(isinstance(own, list) for own in columns):
        return []
    if len(set(map(len, columns))) > 1 or any(isinstance(c[0], dict) for c in columns if c):
        return []
    return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
