"""This draws predicted values against true ones."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from l3.data.drawing import MISSED, RIGHT
from l3.tasks.regress.task import Regress
from l3.tasks.results import Scored

MOST_IMAGES, MOST_COLUMNS, MOST_METHODS = 500, 6, 12


def draw_values(scored: Mapping[str, Scored], folder: Path) -> list[str]:
    shown = list(scored.items())[:MOST_METHODS]
    names = list(shown[0][1].labels.levels)[:MOST_COLUMNS]
    width = max(2.6 * len(shown) + 0.6, 4)
    figure = Figure(figsize=(width, 2.6 * len(names) + 0.4), layout="constrained")
    figure.supxlabel("Predicted against true values, on the scored images.", fontsize=9)
    grid = figure.subplots(len(names), len(shown), squeeze=False, sharex="row", sharey="row")
    for column, (method, own) in zip(grid.T, shown, strict=True):
        assert isinstance(own.task, Regress) and own.labels.values is not None
        predicted = own.task.values(own.outputs[:MOST_IMAGES]).numpy()
        column[0].set_title(method)
        values = own.labels.values[:MOST_IMAGES]
        for axes, true, given in zip(column, values.T, predicted.T, strict=False):
            axes.scatter(true, given, s=5, alpha=0.5, color=RIGHT)
            axes.axline((true[0], true[0]), slope=1, color=MISSED, linewidth=1)
    for axes, name in zip(grid[:, 0], names, strict=True):
        axes.set_ylabel(name[:40], parse_math=False)
    figure.savefig(folder / "values.png", dpi=110)
    return ["values.png"]
