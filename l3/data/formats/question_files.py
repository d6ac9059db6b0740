"""Reads questions from label tables, and from the JSON files of VQAv2 and TDW-VQA."""

import ast
import gzip
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from l3.data.formats.layout import Layout
from l3.data.formats.tables import Table, is_missing
from l3.data.question_text import check_question
from l3.data.questions import Question
from l3.errors import InvalidDataset, InvalidSettings

COLUMNS = ("question", "answer_type", "question_type")
MAX_GIVEN_ANSWERS = 32
MAX_ANSWER_CHARACTERS = 200
MAX_JSON_BYTES = 2**30
_SINGLE = ("answer", "multiple_choice_answer")
_NUMBERED = re.compile(r"answer_?\d+")
_JSON = re.compile(r"\.(json|gz|gzip)$")


def from_table(table: Table, rows: list[int]) -> Iterator[Question]:
    """Yield a table's answered questions. `rows` gives the image of each of the table's rows."""
    blank = [""] * len(rows)
    texts, *types = (table.columns.get(name, blank) for name in COLUMNS)
    names = [name for name in table.columns if _NUMBERED.fullmatch(name)]
    names = [name for name in ("answers", *names) if name in table.columns]
    for at, row in enumerate(rows):
        cells = [table.columns[name][at] for name in names]
        single = (table.columns.get(name, blank)[at] for name in _SINGLE)
        if given := _filled(cells) or _filled(single)[:1]:
            with _well_formed(table.place(at)):
                if texts[at][:1] + texts[at][-1:] == "[]":
                    raise ValueError("it has a list of questions, and each needs its own row")
                if answers := _answers([answer for cell in given for answer in _listed(cell)]):
                    yield _checked(row, texts[at], answers, *(kind[at] for kind in types))


def is_about_questions(column: str) -> bool:
    return column in (*COLUMNS, *_SINGLE, "answers") or bool(_NUMBERED.fullmatch(column))


def from_benchmark(layout: Layout) -> tuple[list[Question], int]:
    """Return the answered questions, and the number left out because their images are missing."""
    question_files, annotation_files = benchmark_files(layout)
    texts: dict[str, str] = {}
    for name in question_files:
        with _well_formed(name):
            for entry in _entries(layout, name, "questions"):
                text = entry["question"]
                if texts.setdefault(_identity(entry), text) != text:
                    raise ValueError(f"two questions have the id {entry['question_id']}")
    questions, absent = [], []
    for name in annotation_files:
        with _well_formed(name):
            entries = _entries(layout, name, "annotations")
        for number, entry in enumerate(entries, 1):
            with _well_formed(f"{name}, annotation {number}"):
                if _identity(entry) not in texts:
                    raise ValueError(f"no question file has its id, {entry['question_id']}")
                row = layout.row_of_id(str(entry["image_id"]))
                if row is None:
                    absent.append(entry["image_id"])
                elif answers := _answers(entry.get("answers") or [entry["multiple_choice_answer"]]):
                    types = (entry.get(key) or "" for key in ("answer_type", "question_type"))
                    questions.append(_checked(row, texts[_identity(entry)], answers, *types))
    if absent and not questions:
        raise InvalidDataset(
            f"No question is about an image of the dataset. Their image_id looks like "
            f"{absent[0]!r}, and the images' names like {layout.images[0]!r}."
        )
    return questions, len(absent)


def benchmark_files(layout: Layout) -> tuple[list[str], list[str]]:
    """Return the JSON files of questions and those of answers, if the dataset has both."""
    found = _files(layout, "question"), _files(layout, "annot", "answer")
    return found if all(found) else ([], [])


def _files(layout: Layout, *words: str) -> list[str]:
    names = (name for name in layout.others if _JSON.search(name.lower()))
    return [name for name in names if any(word in name.lower() for word in words)]


def _entries(layout: Layout, name: str, key: str) -> list[dict[str, Any]]:
    """Return a file's entries, or none if it holds something else, such as COCO's objects."""
    with (open if name.lower().endswith(".json") else gzip.open)(layout.root / name, "rb") as file:
        data = file.read(MAX_JSON_BYTES + 1)
    if len(data) > MAX_JSON_BYTES:
        raise InvalidDataset(f"{name} holds over {MAX_JSON_BYTES >> 30} GiB of JSON. Split it.")
    # Millions of answers would take gigabytes as objects of their own.
    document = json.loads(data, object_hook=lambda o: o["answer"] if "answer_id" in o else o)
    entries = document.get(key) if isinstance(document, dict) else document
    if not (isinstance(entries, list) and entries and isinstance(entries[0], dict)):
        return []
    fields = {"question"} if key == "questions" else {"answers", "multiple_choice_answer"}
    return entries if "question_id" in entries[0] and fields & {*entries[0]} else []


def _identity(entry: dict[str, Any]) -> str:
    return f"{entry['image_id']} {entry['question_id']}"


def _filled(cells: Iterable[str]) -> list[str]:
    """Return the cells that hold an answer. `none` is an answer, and `NA` is not."""
    return [cell for cell in cells if cell.lower() == "none" or not is_missing(cell)]


def _listed(cell: str) -> list[Any]:
    """Parse a list as JSON writes it, or as pandas writes Python's lists and NumPy's arrays."""
    if cell[0] + cell[-1] == "{}":
        raise ValueError("its answers must be a list, and not an object")
    if not re.fullmatch(r"""\[.*\]|\(\s*['"].*\)""", cell, re.DOTALL):
        return [cell]
    try:
        return json.loads(cell)
    except ValueError:
        # NumPy has no commas, and Python would join neighbouring strings.
        items = re.findall(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,'"]+""", cell[1:-1])
        return list(ast.literal_eval(cell if "{" in items else f"[{','.join(items)}]"))


def _answers(given: list[Any]) -> tuple[str, ...]:
    if not isinstance(given, list) or len(given) > MAX_GIVEN_ANSWERS:
        raise ValueError(f"its answers must be a list of at most {MAX_GIVEN_ANSWERS}")
    values = (answer["answer"] if isinstance(answer, dict) else answer for answer in given)
    texts = (" ".join(str(value).split()) for value in values if value is not None)
    # A column of counts that has a blank is saved as 3.0.
    return tuple(re.sub(r"^(\d+)\.0+$", r"\1", text) for text in texts if text)


def _checked(row: int, text: str, answers: tuple[str, ...], *types: str) -> Question:
    check_question(text)
    if max(map(len, (*answers, *types))) > MAX_ANSWER_CHARACTERS:
        raise ValueError(f"an answer or a type has over {MAX_ANSWER_CHARACTERS} characters")
    if not all(part.isprintable() for part in (*answers, *types)):
        raise ValueError("an answer or a type is not plain text")
    return Question.typed(row, text.strip(), answers, *types)


@contextmanager
def _well_formed(place: str) -> Iterator[None]:
    try:
        yield
    except InvalidSettings as error:
        raise InvalidDataset(f"{place}: {error}") from None
    except KeyError as error:
        raise InvalidDataset(f"{place} lacks the field {error}.") from None
    except (
        *(TypeError, ValueError, AttributeError, SyntaxError, RecursionError),
        *(OSError, EOFError, zlib.error),
    ) as error:
        raise InvalidDataset(f"{place} cannot be read as questions and answers: {error}.") from None
