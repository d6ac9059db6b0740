"""Results go to standard output; progress and messages to standard error."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
)

from l3.service.jsontext import to_json

if TYPE_CHECKING:
    from l3.core.manifest import Manifest

_LOG_SECONDS = 15
_ONLY_IN_JSON = ("probabilities", "logits", "answers", "regions", "unknown_words", "grad_cam")


def printable(text: str) -> str:
    """A file's name may hold anything, and must not be able to steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def print_json(document: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(to_json(document, indent=2) + b"\n")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Plain columns, which are never cut to fit a terminal or a pipe."""
    table = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def print_scores(task: str, metrics: Sequence[Mapping[str, Any]]) -> None:
    """A line for each method, domain and condition; over several seeds, mean ± deviation.

    An interval follows in brackets.
    """
    from l3.catalog import find_task
    from l3.report.summary import Measured, Spread

    is_headline = find_task(task).is_headline
    names = list(dict.fromkeys(row["name"] for row in metrics if is_headline(row["name"])))
    lines: dict[tuple[str, str], dict[str, list[Measured]]] = defaultdict(lambda: defaultdict(list))
    samples = {}
    for row in metrics:
        condition = row.get("condition", {}).items()
        notes = (value if isinstance(value, str) else f"{key} {value}" for key, value in condition)
        domain = ", ".join([row["domain"], *notes])
        scores = lines[row["method"], domain][row["name"]]
        scores += [] if row["value"] is None else [Measured(row["value"], *row["interval"] or ())]
        if row["name"] in names:
            samples[row["method"], domain] = str(row["samples"])
    print_table(
        ["method", "domain", *names, "samples"],
        (
            [*key, *(str(Spread.of(line[name])) or "-" for name in names), samples[key]]
            for key, line in lines.items()
        ),
    )


def report_checkpoint(manifest: "Manifest", out: Path, as_json: bool) -> None:
    from l3.catalog import find_task

    warnings = find_task(manifest.task).notices(manifest)
    said = {"verdict": manifest.verdict, "check": manifest.check, "warnings": warnings}
    if as_json:
        print_json({"checkpoint": str(out), **said, "manifest": manifest})
    for notice in warnings if manifest.parent is None else ():
        say(notice)
    say(f"Wrote {out}.")


def say_shift(title: str, shift: Mapping[str, float] | None) -> None:
    if shift:
        say(
            f"{title}: the target's distance from the source went from {shift['before']:.2f} to "
            f"{shift['after']:.2f}, where 1 is the source's own spread."
        )


def say_verdict(title: str, verdict: Mapping[str, Any] | None) -> None:
    if verdict:
        collapse = " The model gives nearly every image one of a few labels." * verdict["collapsed"]
        say(f"{title}: {verdict['outcome']}. {verdict['reason']}{collapse}")
        if (estimate := verdict["estimated_accuracy"]) is not None:
            say(f"Its accuracy on the target is estimated at {estimate:.2f}.")


def say_check(title: str, check: Mapping[str, Any] | None) -> None:
    if check:
        interval = (
            " (95%: {:+.3f} to {:+.3f})".format(*check["interval"]) if check["interval"] else ""
        )
        say(
            f"{title}, on the check set: {check['outcome']}. Its {check['name']} went from "
            f"{check['before']:.3f} to {check['after']:.3f}, by {check['change']:+.3f}{interval}. "
            f"Of {check['samples']}, {check['better']} got better and {check['worse']} worse."
        )


def say_absent(dataset: object, questions: int | None) -> None:
    if questions:
        say(f"Left out {questions:,} questions of {dataset}, whose images it lacks.")


def print_predictions(predictions: Sequence[Mapping[str, Any]]) -> None:
    columns = [name for name in predictions[0] if name not in _ONLY_IN_JSON]
    print_table(columns, ([_cell(row[column]) for column in columns] for row in predictions))


def _cell(value: object) -> str:
    match value:
        case float():
            return f"{value:.3f}"
        case list():
            return " ".join(map(_cell, value))
        case dict():
            return " ".join(f"{name}={_cell(item)}" for name, item in value.items())
    return str(value)


class Bars:
    """A `Progress` that draws bars on a terminal, and elsewhere logs a line now and then."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=not console.is_terminal,
        )
        self._lines: dict[int, tuple[str, TaskID]] = {}
        self._logged = 0.0

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._bars.stop()

    def __call__(self, stage: str, done: int, total: int) -> None:
        self._show(1, stage, done, total)

    def overall(self, stage: str, done: int, total: int) -> None:
        """The bar above, for work that has steps. A new step clears the bar below."""
        if 1 in self._lines and self._lines.get(0, ("",))[0] != stage:
            self._bars.remove_task(self._lines.pop(1)[1])
        self._show(0, stage, done, total)

    def _show(self, line: int, stage: str, done: int, total: int) -> None:
        new = line not in self._lines or self._lines[line][0] != stage
        if new:
            if line in self._lines:
                self._bars.remove_task(self._lines[line][1])
            self._lines[line] = stage, self._bars.add_task(printable(stage), total=total)
        self._bars.update(self._lines[line][1], completed=done, total=total)
        if self._bars.disable and (
            new or (line and time.monotonic() - self._logged > _LOG_SECONDS)
        ):
            self._logged = time.monotonic()
            say(f"{stage}: {done}/{total}" if line else f"[{done + 1}/{total}] {stage}")
