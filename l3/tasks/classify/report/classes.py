"""This writes confusion matrices and each class's scores, as tables and a picture."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from matplotlib.figure import Figure

from l3.core.csv_files import escape_formula, write_table
from l3.tasks.classify.confusion import Confusion
from l3.tasks.classify.task import Classify
from l3.tasks.results import Scored

SCORES = ("samples", "recall", "precision", "f1")
MOST_NAMED = 60
MOST_DRAWN = 18
MOST_CELLS = 1000
"""A picture has about this many pixels a side, so further classes share their cells."""


def write_classes(scored: Mapping[str, Scored], folder: Path) -> list[str]:
    confusions = {
        method: cast(Classify, own.task).confusion(own.outputs, own.labels)
        for method, own in scored.items()
    }
    return write_confusions(confusions, folder)


def write_confusions(confusions: Mapping[str, Confusion], folder: Path) -> list[str]:
    write_table(
        folder / "classes.csv",
        ["method", "class", *SCORES, "recall_low", "recall_high"],
        (
            [method, escape_formula(row["class"]), *map(row.get, SCORES), *interval]
            for method, confusion in confusions.items()
            for row in confusion.per_class()
            for interval in [row["recall_interval"] or (None, None)]
        ),
    )
    write_table(
        folder / "confusion.csv",
        ["method", "class", "predicted", "samples"],
        (
            [method, *map(escape_formula, (pair["class"], pair["predicted"])), pair["samples"]]
            for method, confusion in confusions.items()
            for pair in confusion.pairs()
        ),
    )
    _draw(dict(list(confusions.items())[:MOST_DRAWN]), folder / "confusion.png")
    return ["classes.csv", "confusion.csv", "confusion.png"]


def _draw(confusions: Mapping[str, Confusion], out: Path) -> None:
    classes = max(len(confusion.names) for confusion in confusions.values())
    side, columns = 3 + 0.13 * min(classes, MOST_NAMED), min(len(confusions), 3)
    rows = math.ceil(len(confusions) / columns)
    figure = Figure(figsize=(side * columns + 0.8, side * rows), layout="constrained")
    for place, (method, confusion) in enumerate(confusions.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        counts = confusion.matrix(block := math.ceil(classes / MOST_CELLS))
        shares = counts / counts.sum(1, keepdims=True).clip(1)
        height, width = (block * cells for cells in shares.shape)
        image = axes.imshow(
            shares, cmap="Blues", vmin=0, vmax=1, extent=(-0.5, width - 0.5, height - 0.5, -0.5)
        )
        axes.set(title=method, xlabel="predicted", ylabel="true")
        if classes <= MOST_NAMED:
            names = [name[:24] for name in confusion.names]
            axes.set_xticks(range(width), names[:width], rotation=90, size=7, parse_math=False)
            axes.set_yticks(range(len(names)), names, size=7, parse_math=False)
    figure.colorbar(image, ax=figure.axes, label="share of the true class", shrink=0.5 / rows)
    figure.savefig(out, dpi=100)
