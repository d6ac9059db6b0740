"""This draws an experiment's scores."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from l3.catalog import Task
from l3.data.drawing import MISSED, RIGHT, WRONG
from l3.report.files import NOISE, SCORES
from l3.report.summary import Line, headline_names

MAX_METRICS = 9
MAX_DIRECTIONS = 12


def draw_scores(task: Task, lines: Sequence[Line], folder: Path) -> list[str]:
    """Draw a bar for each score on the target, and a tick for the same score on the source."""
    lines = [line for line in lines if not line.noise]
    headlines = headline_names(task, lines)
    plotted = [m.name for m in task.metrics if m.plotted and m.name in headlines]
    names = (plotted or headlines)[:MAX_METRICS]
    directions = list(dict.fromkeys((line.source, line.target) for line in lines))[:MAX_DIRECTIONS]
    titles = list(dict.fromkeys(line.title for line in lines))
    height = (1 + 0.25 * len(titles)) * len(directions) + 0.4
    figure = Figure(figsize=(2.4 * len(names) + 2, min(height, 100)), layout="constrained")
    figure.supxlabel("Bars: the target, ± a deviation over seeds. Ticks: the source.", fontsize=9)
    panels = figure.subfigures(len(directions), 1, squeeze=False)[:, 0]
    for panel, direction in zip(panels, directions, strict=True):
        panel.suptitle(" → ".join(name[-20:] for name in direction), parse_math=False)
        row = panel.subplots(1, len(names), sharey=True, squeeze=False)[0]
        row[0].set_yticks(range(len(titles)), titles)
        row[0].set_ylim(len(titles) - 0.5, -0.5)
        for axes, name in zip(row, names, strict=True):
            is_error = task.better(name) == "lower"
            axes.set_xlabel(f"{name} (lower is better)" if is_error else name, parse_math=False)
            if (metric := task.metric(name)) and metric.is_share:
                axes.set_xlim(0, 1.02)
            for line in lines:
                if (line.source, line.target, line.name) == (*direction, name):
                    _bar(axes, titles.index(line.title), line)
    figure.savefig(folder / SCORES, dpi=110)
    return [SCORES]


def draw_noise(task: Task, lines: Sequence[Line], folder: Path) -> list[str]:
    """Draw the target's first score against the step of noise, as the L3 paper's Figure 4 does."""
    name = headline_names(task, lines)[0]
    lines = [line for line in lines if (line.name, line.stage) == (name, "final")]
    directions = list(dict.fromkeys((line.source, line.target) for line in lines))[:MAX_DIRECTIONS]
    figure = Figure(figsize=(4.2 * len(directions) + 1.5, 3.6), layout="constrained")
    row = figure.subplots(1, len(directions), sharey=True, squeeze=False)[0]
    for axes, direction in zip(row, directions, strict=True):
        axes.set_title(" → ".join(own[-24:] for own in direction), parse_math=False)
        axes.set(xlabel="step of noise", xticks=sorted({line.noise for line in lines}))
        if (metric := task.metric(name)) and metric.is_share:
            axes.set_ylim(0, 1)
        for method in dict.fromkeys(line.method for line in lines):
            points = sorted(
                (line.noise, line.on_target.mean, line.on_target.deviation or 0)
                for line in lines
                if (line.source, line.target, line.method) == (*direction, method)
                and line.on_target.mean is not None
            )
            steps, means, deviations = ([point[at] for point in points] for at in range(3))
            axes.errorbar(steps, means, deviations, marker="o", capsize=3, label=method)
    row[0].set_ylabel(f"{name} on the target")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(folder / NOISE, dpi=110)
    return [NOISE]


def _bar(axes: Axes, place: int, line: Line) -> None:
    if line.on_target.mean is not None:
        colour = RIGHT if line.stage == "final" else MISSED
        axes.barh(place, line.on_target.mean, xerr=line.on_target.deviation, color=colour)
    if line.on_source.mean is not None:
        axes.vlines(line.on_source.mean, place - 0.45, place + 0.45, color=WRONG, linewidth=2)
