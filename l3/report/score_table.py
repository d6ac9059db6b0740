"""This arranges a job's scores as the table that the command line and the web page show."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from l3.catalog import Task
from l3.core.outcomes import ScoreCell, ScoreColumn, ScoreRow, ScoreTable
from l3.report.summary import Measured, Spread

Record = Mapping[str, Any]
"""A record is one score of one seed, with the fields that `GET /v1/metrics` gives."""


def score_table(task: Task, records: Sequence[Record]) -> ScoreTable:
    """Average the headline scores over seeds, in a row for each method and set of images."""
    shown = [record for record in records if task.is_headline(record["name"])]
    columns = [_column(task, name) for name in dict.fromkeys(r["name"] for r in shown)]
    groups: dict[tuple[str | None, ...], list[Record]] = defaultdict(list)
    for own in shown:
        groups[own["method"], _scored_on(own), own.get("source"), own.get("target")].append(own)
    rows = [_row(group, columns) for group in groups.values()]
    _mark_best(rows, columns)
    return ScoreTable(columns=columns, rows=rows)


def _column(task: Task, name: str) -> ScoreColumn:
    description = metric.description if (metric := task.metric(name)) else ""
    return ScoreColumn(name=name, better=task.better(name), description=description)


def _scored_on(record: Record) -> str:
    condition = (record.get("condition") or {}).items()
    notes = (value if isinstance(value, str) else f"{key} {value}" for key, value in condition)
    return ", ".join([record["domain"], *notes])


def _row(records: list[Record], columns: list[ScoreColumn]) -> ScoreRow:
    last = records[-1]
    return ScoreRow(
        method=last["method"],
        scored_on=_scored_on(last),
        domain=last["domain"],
        source=last.get("source"),
        target=last.get("target"),
        samples=last["samples"],
        cells=[_cell([r for r in records if r["name"] == column.name]) for column in columns],
    )


def _cell(seeds: list[Record]) -> ScoreCell:
    known = (seed for seed in seeds if seed["value"] is not None)
    spread = Spread.of(Measured(seed["value"], *seed["interval"] or ()) for seed in known)
    return ScoreCell(**asdict(spread), text=str(spread))


def _mark_best(rows: list[ScoreRow], columns: list[ScoreColumn]) -> None:
    """Mark each column's best mean among the rows that were scored on the same images."""
    rivals: dict[tuple[str | None, ...], list[ScoreRow]] = defaultdict(list)
    for row in rows:
        # A source row names a target only if its method trained with one.
        target = row.target if row.domain == "target" else None
        rivals[row.scored_on, row.source, target].append(row)
    for group in rivals.values():
        for place, column in enumerate(columns):
            cells = [row.cells[place] for row in group]
            means = {cell.mean for cell in cells if cell.mean is not None}
            if column.better and len(means) > 1:
                best = max(means) if column.better == "higher" else min(means)
                for cell in cells:
                    cell.is_best = cell.mean == best
