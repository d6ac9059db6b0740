"""Reads CSV and JSON Lines tables, as programs write them and as spreadsheets save them."""

import csv
import gzip
import io
import json
import posixpath
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from sys import intern
from typing import Any, BinaryIO, TextIO

from l3.data.formats import parquet
from l3.errors import InvalidDataset

JSON_LINES = (".jsonl", ".ndjson", ".manifest")
MAX_WHOLE_BYTES = 2**30
"""The size limit, unpacked, of a spreadsheet, JSON or gzip file. Each is read into memory."""
_GZIP_MAGIC = b"\x1f\x8b"
_GZIPPED = (".csv", ".tsv", ".tab", ".txt", ".json", *JSON_LINES)
_DELIMITERS = ",;\t|"
_LOOKAHEAD = 50
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_LARGEST = 1e100
_COMMA_NUMBER = re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][+-]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([., '\xa0\u202f]\d{3})+([.,]\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_NOT_TEXT = re.compile(r"[\0\x1b\ud800-\udfff]")
_MISSING = frozenset(
    {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "<na>", "\u2013", "\u2014"}
)
_TYPED_MINUS = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"))
_LOOSE_SIGN = re.compile(r"^'?([+-]) ?")
_ACCOUNTING_NEGATIVE = re.compile(r"\((\d[\d.,]*)\)|(\d[\d.,]*)-")
"""A negative number as accountants write it."""

Rows = list[tuple[int, Sequence[str]]]
"""A table's rows, each as its line number and its trimmed cells."""


@dataclass(frozen=True)
class Table:
    """A table of text cells, stored by column."""

    name: str
    columns: dict[str, list[str]]
    """Each column's trimmed cells, keyed by its `column_name`. A blank cell is `""`."""
    lines: list[int]
    """The line of the file that each row is on."""
    headers: dict[str, str] = field(default_factory=dict)
    """Each column's name as the file spells it."""

    def place(self, row: int) -> str:
        return f"{self.name}, line {self.lines[row]}"


def table_suffix(name: str) -> str:
    """Return the lower-case suffix that gives a table's format: `.csv` for `labels.csv.gz`."""
    inner = posixpath.splitext(name.lower().removesuffix(".gz"))[1]
    return inner if inner in _GZIPPED else posixpath.splitext(name.lower())[1]


def column_name(header: str) -> str:
    """Normalise a header, so that `File Name` and `file-name` both become `file_name`."""
    name = re.sub(r"[\s_-]+", "_", header.strip().lower())
    return "file_name" if name == "filename" else name


def as_number(text: str) -> float | None:
    number = float(text) if _NUMBER.fullmatch(text) else _LARGEST
    return number if abs(number) < _LARGEST else None


def is_missing(text: str) -> bool:
    """Whether a cell is blank or marks a missing value, as `NA` does."""
    return text.lower() in _MISSING


def plain_signs(text: str) -> str:
    """Replace typographic minus signs and full-width digits with their ASCII forms."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPED_MINUS)
    if text.endswith((")", "-")) and (negative := _ACCOUNTING_NEGATIVE.fullmatch(text)):
        return f"-{negative[1] or negative[2]}"
    # Exports put an apostrophe before a sign, so that spreadsheets see no formula.
    return _LOOSE_SIGN.sub(r"\1", text) if text.startswith(("'", "- ", "+ ")) else text


def read_table(path: Path, name: str, *, numbers_may_lack_header: bool = False) -> Table:
    """Read a CSV, JSON Lines or Parquet table. A CSV's first row is its header."""
    if table := read_records(path, name):
        return cleaned(table)
    rows, delimiter = read_rows(path, name)
    if not rows:
        raise empty(name)
    (_, header), *body = rows
    if numbers_may_lack_header and _is_data(header):
        header, body = numbered_header(len(header)), rows
    return cleaned(table_from(name, header, body, delimiter), delimiter)


def read_records(path: Path, name: str) -> Table | None:
    """Read a JSON Lines or Parquet file as a table, or return None for any other file."""
    if table_suffix(path.name) in JSON_LINES:
        return table_of(name, json_lines(path, name))
    if path.suffix.lower() == ".parquet":
        return table_of(name, enumerate(parquet.records_in(path, name), 1))
    return None


def empty(name: str) -> InvalidDataset:
    return InvalidDataset(f"{name} is empty. Give it a header and rows, or remove it.")


def numbered_header(width: int) -> list[str]:
    return [f"column {place + 1}" for place in range(width)]


def table_from(name: str, header: Sequence[str], body: Rows, delimiter: str) -> Table:
    table = Table(name, {}, [line for line, _ in body])
    for line, cells in body:
        if any(cells[len(header) :]):
            raise InvalidDataset(
                f"{name}, line {line} has {len(cells)} cells under a header of {len(header)}. "
                f"Quote any value that contains {delimiter!r}."
            )
    for index, column in enumerate(map(column_name, header)):
        if column in table.columns:
            raise InvalidDataset(f"{name} has two columns named {column!r}. Rename one.")
        if column:  # pandas writes its row numbers under no name.
            table.columns[column] = [row[index] if index < len(row) else "" for _, row in body]
            table.headers[column] = header[index]
    return table


def cleaned(table: Table, delimiter: str = "") -> Table:
    """Check a table's text and normalise its numbers. Only delimited text has a `delimiter`."""
    for column, cells in table.columns.items():
        for text in filter(_NOT_TEXT.search, {column, *cells}):
            raise InvalidDataset(
                f"{table.name} holds {text!a}, which is not plain text. Correct it."
            )
    _use_plain_numbers(table, delimiter)
    return table


def read_rows(path: Path, name: str) -> tuple[Rows, str]:
    """Return a CSV's rows, without empty rows and titles, and its delimiter."""
    with open_text(path, name) as file:
        delimiter = _delimiter(list(islice(filter(str.strip, file), _LOOKAHEAD)))
        file.seek(0)
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
        rows: Rows = []
        try:
            for raw in reader:
                cells = tuple(intern(cell.strip()) for cell in raw)
                if any(cells):
                    rows.append((reader.line_num, cells))
        except csv.Error as error:
            line = rows[-1][0] + 1 if rows else 1
            raise InvalidDataset(
                f"{name} is not CSV from line {line}: {error}. Check its quotes."
            ) from None
    if rows and all(len(cells) == 1 for _, cells in rows):
        # A spreadsheet that had each line in one cell saves it in quotes.
        lines = [cells[0] for _, cells in rows]
        delimiter = _delimiter(lines[:_LOOKAHEAD])
        if all(delimiter in line and '"' not in line for line in lines):
            rows = [(n, tuple(map(str.strip, line.split(delimiter)))) for n, (line,) in rows]
    return without_titles(rows), delimiter


def without_titles(rows: Rows) -> Rows:
    # A title, a comment or Excel's `sep=;` fills one cell, where a header fills several.
    filled = (sum(map(bool, cells)) > 1 and cells[0][:1] != "#" for _, cells in rows[:_LOOKAHEAD])
    return rows[next((index for index, wide in enumerate(filled) if wide), 0) :]


def json_lines(path: Path, name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    with open_text(path, name) as file:
        for line, text in enumerate(file, 1):
            if not text.strip():
                continue
            try:
                record = json.loads(text)
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", error)
                raise InvalidDataset(
                    f"{name}, line {line} is not JSON: {reason}, in {text.strip()[:30]!a}. Give "
                    "one JSON object on each line."
                ) from None
            if not isinstance(record, dict):
                raise InvalidDataset(f"{name}, line {line} must be one JSON object.")
            yield line, record


@contextmanager
def open_text(path: Path, name: str) -> Iterator[TextIO]:
    try:
        with io.TextIOWrapper(open_bytes(path, name), "utf-8-sig", newline="") as file:
            yield file
    except UnicodeError:
        raise InvalidDataset(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InvalidDataset(f"{name} cannot be read: {error.strerror}.") from None


def open_bytes(path: Path, name: str, most: int | None = None) -> BinaryIO:
    """Open a file, and unpack it if it is gzipped. With `most`, unpack only that many bytes."""
    with path.open("rb") as file:
        # The name is no proof, since a browser may unpack a download and leave its `.gz`.
        is_gzipped = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    if not is_gzipped:
        return path.open("rb")
    try:
        with gzip.open(path) as packed:
            data = packed.read(most or MAX_WHOLE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidDataset(f"{name} is damaged or truncated: {error}. Replace it.") from None
    check_size(name, len(data))
    return io.BytesIO(data)


def check_size(name: str, size: int) -> None:
    if size > MAX_WHOLE_BYTES:
        raise InvalidDataset(
            f"{name} holds over {MAX_WHOLE_BYTES >> 30} GiB. Save it as uncompressed CSV."
        )


def _is_data(cells: Sequence[str]) -> bool:
    """Whether a first row holds numbers, other than the 0, 1, 2… that pandas names columns by."""
    filled = list(filter(None, cells))
    numeric = all(as_number(cell.replace(",", ".")) is not None for cell in filled)
    return numeric and (len(filled) < 2 or filled != [str(n) for n in range(len(filled))])


def _delimiter(lines: list[str]) -> str:
    """Return the delimiter that splits the most lines. Decimal commas never split the header."""

    def agreement(delimiter: str) -> tuple[int, bool]:
        try:
            widths = [len(row) for row in csv.reader(lines, delimiter=delimiter)]
        except csv.Error:
            return 0, False
        return sum(width > 1 for width in widths), delimiter != ","

    best = max(_DELIMITERS, key=agreement)
    return best if agreement(best)[0] else ","


def _use_plain_numbers(table: Table, delimiter: str) -> None:
    """Rewrite minus signs, 0,5 and 1.234,5 among numbers. Refuse what can be read two ways."""
    numeric, forms = {}, (_NUMBER, _COMMA_NUMBER, _THOUSANDS)
    for column, cells in table.columns.items():
        spelt = {cell: plain_signs(cell) for cell in set(cells) if not is_missing(cell)}
        numbers = {k: v for k, v in spelt.items() if any(form.fullmatch(v) for form in forms)}
        # Rewrite them even if the column has a typo, so that the error names the typo.
        if 2 * len(numbers) > len(spelt) and any(k != v for k, v in numbers.items()):
            cells[:] = [numbers.get(cell, cell) for cell in cells]
        if len(numbers) == len(spelt) and delimiter:
            numeric[column] = set(numbers.values())
    # A separator is known to be decimal if in some number it cannot mark thousands.
    clear = [v for values in numeric.values() for v in values if not _MAYBE_THOUSANDS.fullmatch(v)]
    commas = any(map(_COMMA_NUMBER.fullmatch, clear))
    points = any("." in value and _NUMBER.fullmatch(value) for value in clear)
    commas = commas or (delimiter == ";" and not points)

    for column, values in numeric.items():
        cells, plain = table.columns[column], {}
        for value in sorted(values):
            if _MAYBE_THOUSANDS.fullmatch(value) and (
                points or not commas if "," in value else commas and not points
            ):
                raise InvalidDataset(
                    f"{table.place(cells.index(value))}: the mark in {column} {value!r} may be of "
                    "decimals or of thousands. Write numbers with no thousands separator, and "
                    "save the table with commas between cells and decimal points."
                )
            if not _NUMBER.fullmatch(value):
                plain[value] = _with_decimal_point(value)
        if plain:
            cells[:] = [plain.get(cell, cell) for cell in cells]


def plain_number(text: str) -> str | None:
    """Rewrite a number with a decimal point. Return None for text, or if ambiguous like 1,234."""
    text = plain_signs(text)
    if _NUMBER.fullmatch(text):
        return text
    is_clear = _COMMA_NUMBER.fullmatch(text) and not _MAYBE_THOUSANDS.fullmatch(text)
    return _with_decimal_point(text) if is_clear else None


def _with_decimal_point(number: str) -> str:
    """Rewrite a number with a decimal point. The last separator is decimal unless it repeats."""
    number = re.sub(r"[\s']", "", number)
    last = max(",.", key=number.rfind)
    decimal = last if number.count(last) == 1 else ""
    return re.sub("[.,]", lambda mark: "." if mark[0] == decimal else "", number)


def table_of(name: str, records: Iterable[tuple[int, dict[str, Any]]]) -> Table:
    """Build a table from pairs of a line number and a record."""
    table, names = Table(name, {}, []), {}
    for row, (line, record) in enumerate(records):
        table.lines.append(line)
        for key, value in record.items():
            if key not in names:
                names[key] = column_name(key)
                table.headers.setdefault(names[key], key)
            cells = table.columns.setdefault(names[key], [])
            if len(cells) > row:
                raise InvalidDataset(f"{name}, line {line} gives {names[key]!r} twice.")
            cells += [""] * (row - len(cells))
            cells.append(_as_cell(value))
    if not table.lines:
        raise InvalidDataset(f"{name} is empty. Give it a line for each image, or remove it.")
    for cells in table.columns.values():
        cells += [""] * (len(table.lines) - len(cells))
    return table


def _as_cell(value: Any) -> str:
    if value is None or value != value:  # pandas writes a blank as NaN.
        return ""
    return intern(value.strip() if isinstance(value, str) else json.dumps(value, default=str))
