"""Reads questions from metadata tables, and from the JSON files of VQAv2 and TDW-VQA."""

import ast
import gzip
import json
import posixpath
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from l3.data.layout import Layout
from l3.data.questions import Question
from l3.data.tables import Table
from l3.data.wording import check_question
from l3.errors import InvalidDataset, InvalidSettings

COLUMNS = ("question", "answer", "answers", "answer_type", "question_type")
MAX_GIVEN_ANSWERS = 32
MAX_ANSWER_CHARACTERS = 200
MAX_JSON_BYTES = 2**30
_JSON = re.compile(r"\.(json|gz|gzip)$")


def from_table(table: Table, rows: list[int]) -> Iterator[Question]:
    """`rows` has the image of each of the table's rows. A question with no answer is left out."""
    cells = [table.columns.get(column, [""] * len(rows)) for column in COLUMNS]
    for at, (row, text, one, several, *types) in enumerate(zip(rows, *cells, strict=True)):
        if given := several or one:
            with _well_formed(table.place(at)):
                if text[:1] + text[-1:] == "[]":
                    raise ValueError("it has a list of questions, and each needs its own row")
                if answers := _answers(_listed(given)):
                    yield _checked(row, text, answers, *types)


def from_benchmark(layout: Layout) -> tuple[list[Question], int]:
    """The answered questions, and how many more are about images that the dataset lacks."""
    annotation_files = _files(layout, "annot", "answer")
    texts: dict[str, str] = {}
    for name in _files(layout, "question") if annotation_files else []:
        with _well_formed(name):
            for entry in _entries(layout, name, "questions"):
                text = entry["question"]
                if texts.setdefault(_identity(entry), text) != text:
                    raise ValueError(f"two questions have the id {entry['question_id']}")
    questions, absent = [], []
    for name in annotation_files if texts else []:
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


def _files(layout: Layout, *words: str) -> list[str]:
    names = {name: posixpath.basename(name).lower() for name in layout.others}
    return [n for n, base in names.items() if _JSON.search(base) and any(w in base for w in words)]


def _entries(layout: Layout, name: str, key: str) -> list[dict[str, Any]]:
    """None of a file that is something else, such as COCO's annotations of objects."""
    with (open if name.lower().endswith(".json") else gzip.open)(layout.root / name, "rb") as file:
        data = file.read(MAX_JSON_BYTES + 1)
    if len(data) > MAX_JSON_BYTES:
        raise InvalidDataset(f"{name} holds over {MAX_JSON_BYTES >> 30} GiB of JSON. Split it.")
    document = json.loads(data)
    entries = document.get(key) if isinstance(document, dict) else None
    return entries if entries and "question_id" in entries[0] else []


def _identity(entry: dict[str, Any]) -> str:
    return f"{entry['image_id']} {entry['question_id']}"


def _listed(cell: str) -> list[Any]:
    if cell[0] + cell[-1] != "[]":
        return [cell]
    # pandas writes a list into a CSV as Python would.
    return ast.literal_eval(cell) if re.match(r"\[\{?'", cell) else json.loads(cell)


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
