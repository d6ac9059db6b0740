"""This summarises an experiment's seeds as JSON, CSV and Markdown. It imports no torch."""

import json
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import Self

from l3.catalog import Task
from l3.core.csv_files import escape_formula, write_table
from l3.report.files import TABLES


@dataclass(frozen=True)
class Measured:
    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Run:
    """One score of one seed, in one direction."""

    source: str
    target: str
    method: str
    stage: str
    name: str
    on_source: Measured | None
    on_target: Measured | None
    noise: int = 0


@dataclass(frozen=True)
class Spread:
    mean: float | None
    deviation: float | None
    low: float | None = None
    high: float | None = None
    """The seeds' intervals cover the same images, so their ends are averaged."""

    @classmethod
    def of(cls, scores: Iterable[Measured | None]) -> Self:
        known = [astuple(score) for score in scores if score is not None]
        values, lows, highs = ([s[at] for s in known if s[at] is not None] for at in range(3))
        mean, low, high = (statistics.fmean(own) if own else None for own in (values, lows, highs))
        return cls(mean, statistics.stdev(values) if len(values) > 1 else None, low, high)

    def __str__(self) -> str:
        spread = "" if self.deviation is None else f" ± {self.deviation:.3f}"
        interval = "" if self.low is None else f" [{self.low:.3f}, {self.high:.3f}]"
        return "" if self.mean is None else f"{self.mean:.3f}{spread}{interval}"


@dataclass(frozen=True)
class Line:
    source: str
    target: str
    method: str
    stage: str
    name: str
    seeds: int
    on_source: Spread
    on_target: Spread
    normalised: Spread
    """This is each seed's target score, divided by its own source score."""
    noise: int = 0

    @property
    def title(self) -> str:
        title = self.method if self.stage == "final" else f"{self.method}, {self.stage}"
        return f"{title}, noise {self.noise}" if self.noise else title


def summarise(task: Task, runs: Iterable[Run]) -> list[Line]:
    groups: dict[tuple[tuple[str, str, str, str, str], int], list[Run]] = defaultdict(list)
    for run in runs:
        groups[(run.source, run.target, run.method, run.stage, run.name), run.noise].append(run)
    return [
        Line(
            *key,
            seeds=len(seeds),
            on_source=Spread.of(run.on_source for run in seeds),
            on_target=Spread.of(run.on_target for run in seeds),
            normalised=Spread.of(_normalised(task, run) for run in seeds),
            noise=noise,
        )
        for (key, noise), seeds in groups.items()
    ]


def headline_names(task: Task, lines: Sequence[Line]) -> list[str]:
    return list(dict.fromkeys(line.name for line in lines if task.is_headline(line.name)))


def write_summary(task: Task, lines: Sequence[Line], folder: Path) -> list[str]:
    document = json.dumps({"table": [asdict(line) for line in lines]}, indent=2)
    (folder / "table.json").write_text(document + "\n")
    spreads = [
        f"{a}_{b}" for a in ("source", "target", "normalised") for b in ("mean", "deviation")
    ]
    ends = [f"{a}_{b}" for a in ("source", "target") for b in ("low", "high")]
    write_table(
        folder / "table.csv",
        ["source", "target", "method", "stage", "name", "seeds", *spreads, "noise", *ends],
        (
            [
                *map(escape_formula, row[:5]),
                row[5],
                *row[6][:2],
                *row[7][:2],
                *row[8][:2],
                row[9],
                *row[6][2:],
                *row[7][2:],
            ]
            for row in map(astuple, lines)
        ),
    )
    (folder / "table.md").write_text(markdown(task, lines), encoding="utf-8")
    return list(TABLES)


def markdown(task: Task, lines: Sequence[Line]) -> str:
    names, text = headline_names(task, lines), []
    for source, target in dict.fromkeys((line.source, line.target) for line in lines):
        rows: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for line in lines:
            if (line.source, line.target) == (source, target):
                rows[line.method, "source"][line.name] = str(line.on_source)
                rows[line.title, "target"][line.name] = str(line.on_target)
                rows[line.title, "normalised"][line.name] = str(line.normalised)
        table = [["method", "score", *map(_literal_name, names)], ["---"] * (len(names) + 2)]
        table += [
            [_literal(title), kind, *(cells.get(name, "") for name in names)]
            for (title, kind), cells in rows.items()
            if any(cells.values())
        ]
        text += [f"## {_literal(source)} → {_literal(target)}", ""]
        text += [*(f"| {' | '.join(row)} |" for row in table), ""]
    return "\n".join(text)


def _normalised(task: Task, run: Run) -> Measured | None:
    """Return the share of its source score that a method keeps, or None for an error."""
    if not (run.on_target and run.on_source and run.on_source.value > 0):
        return None
    is_error = task.better(run.name) == "lower"
    return None if is_error else Measured(run.on_target.value / run.on_source.value)


def _literal_name(name: str) -> str:
    """Escape for Markdown the part of a score's name after the slash, which a user chose."""
    score, slash, column = name.partition("/")
    return score + slash + _literal(column)


def _literal(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#!~$]", r"\\\g<0>", " ".join(text.split()))
