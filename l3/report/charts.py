"""Drawings of scores and of causal graphs."""

import textwrap
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from l3.data.graph import Edges
from l3.metrics.direction import direction_of
from l3.report.summary import Line, headline_names

PLOTTED = ("accuracy", "mig", "dci", "factor_vae", "f1_mic", "f1_tic", "mic", "probe", "nmae")
MAX_DIRECTIONS = 12
RIGHT, WRONG, MISSED = "#1f5fa8", "#d1495b", "#999999"


def draw_scores(lines: Sequence[Line], out: Path) -> None:
    """A bar for the target's score, and a tick for the source's."""
    lines = [line for line in lines if not line.noise]
    headlines = headline_names(lines)
    # A plug-in's task may have none of l3's scores.
    names = [name for name in PLOTTED if name in headlines] or headlines[: len(PLOTTED)]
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
            is_error = direction_of(name) == "lower"
            axes.set_xlabel(f"{name} (lower is better)" if is_error else name, parse_math=False)
            if name in PLOTTED and not is_error:
                axes.set_xlim(0, 1.02)
            for line in lines:
                if (line.source, line.target, line.name) == (*direction, name):
                    _bar(axes, titles.index(line.title), line)
    figure.savefig(out, dpi=110)


def draw_noise(lines: Sequence[Line], out: Path) -> None:
    """The target's accuracy against the step of noise, as in the L3 paper's Figure 4."""
    lines = [line for line in lines if (line.name, line.stage) == ("accuracy", "final")]
    directions = list(dict.fromkeys((line.source, line.target) for line in lines))[:MAX_DIRECTIONS]
    figure = Figure(figsize=(4.2 * len(directions) + 1.5, 3.6), layout="constrained")
    row = figure.subplots(1, len(directions), sharey=True, squeeze=False)[0]
    for axes, direction in zip(row, directions, strict=True):
        axes.set_title(" → ".join(name[-24:] for name in direction), parse_math=False)
        axes.set(xlabel="step of noise", ylim=(0, 1), xticks=sorted({line.noise for line in lines}))
        for method in dict.fromkeys(line.method for line in lines):
            points = sorted(
                (line.noise, line.on_target.mean, line.on_target.deviation or 0)
                for line in lines
                if (line.source, line.target, line.method) == (*direction, method)
                and line.on_target.mean is not None
            )
            steps, means, deviations = ([point[at] for point in points] for at in range(3))
            axes.errorbar(steps, means, deviations, marker="o", capsize=3, label=method)
    row[0].set_ylabel("accuracy on the target")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(out, dpi=110)


def _bar(axes: Axes, place: int, line: Line) -> None:
    if line.on_target.mean is not None:
        colour = RIGHT if line.stage == "final" else MISSED
        axes.barh(place, line.on_target.mean, xerr=line.on_target.deviation, color=colour)
    if line.on_source.mean is not None:
        axes.vlines(line.on_source.mean, place - 0.45, place + 0.45, color=WRONG, linewidth=2)


def draw_graphs(
    factors: Sequence[str], learnt: Mapping[str, Edges], true: Edges | None, out: Path
) -> None:
    """Each method's graph. Against a true one, wrong edges are red, and missed ones dotted."""
    figure = Figure(figsize=(8, 3.2 * len(learnt) + 0.3), layout="constrained")
    if true is not None:
        figure.supxlabel("Blue: a true edge. Red: not one. Dotted: missed.", fontsize=9)
    for axes, (method, edges) in zip(
        figure.subplots(len(learnt), squeeze=False)[:, 0], learnt.items(), strict=True
    ):
        axes.set(title=method, xlim=(0, 1), ylim=(1, 0), xticks=[], yticks=[])
        places = _layered(factors, edges if true is None else true)
        box = {"boxstyle": "round", "facecolor": "white"}
        nodes = {
            name: axes.text(
                *place,
                textwrap.fill(name.replace("_", " ")[:40], 12),
                ha="center",
                va="center",
                bbox=box,
                parse_math=False,
            ).get_bbox_patch()
            for name, place in places.items()
        }
        for cause, effect in [*edges, *(edge for edge in true or [] if edge not in edges)]:
            style = {"color": RIGHT, "linestyle": "-"}
            if [cause, effect] not in edges:
                style = {"color": MISSED, "linestyle": ":"}
            elif true is not None and [cause, effect] not in true:
                style |= {"color": WRONG, "connectionstyle": "arc3,rad=0.3"}
            ends = {"arrowstyle": "-|>", "patchA": nodes[cause], "patchB": nodes[effect]}
            axes.annotate("", places[effect], places[cause], arrowprops=style | ends, zorder=4)
    figure.savefig(out, dpi=110)


def _layered(factors: Sequence[str], edges: Edges) -> dict[str, tuple[float, float]]:
    """Each effect lies below its causes."""
    parents = {name: [cause for cause, effect in edges if effect == name] for name in factors}
    depths: dict[str, int] = {}
    for name in TopologicalSorter(parents).static_order():
        depths[name] = max((depths[parent] + 1 for parent in parents[name]), default=0)
    places: dict[str, tuple[float, float]] = {}
    for depth in range(layers := max(depths.values()) + 1):
        layer = [name for name in factors if depths[name] == depth]
        layer.sort(key=lambda name: max((places[p][0] for p in parents[name]), default=0))
        for at, name in enumerate(layer):
            places[name] = (at + 0.5) / len(layer), (depth + 0.5) / layers
    return places
