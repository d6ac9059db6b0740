"""Predicted against true values, for `regress`."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from l3 import catalog
from l3.checkpoint import Checkpoint
from l3.data.dataset import Dataset
from l3.engine import checkpoint_inputs
from l3.report.charts import MISSED, RIGHT
from l3.tasks.regress import Regress
from l3.workspace import Workspace

MOST_IMAGES, MOST_COLUMNS, MOST_METHODS = 500, 6, 12


def draw_values(
    checkpoints: Mapping[str, Checkpoint], target: Dataset, out: Path, workspace: Workspace
) -> None:
    shown = list(checkpoints.items())[:MOST_METHODS]
    labels = catalog.checkpoint_labels(shown[0][1].manifest, target)
    labels = labels.renumbered(target.by_content(labels.rows, held_out=True)[:MOST_IMAGES])
    assert labels.values is not None
    names = list(labels.levels)[:MOST_COLUMNS]
    figure = Figure(figsize=(2.6 * len(shown) + 0.6, 2.6 * len(names) + 0.4), layout="constrained")
    figure.supxlabel("Predicted against true values, on the target's held-out images.", fontsize=9)
    grid = figure.subplots(len(names), len(shown), squeeze=False, sharex="row", sharey="row")
    for column, (method, checkpoint) in zip(grid.T, shown, strict=True):
        assert isinstance(checkpoint.task, Regress)
        inputs = checkpoint_inputs(checkpoint, target, labels.rows.tolist(), workspace)
        outputs = checkpoint.model.to(workspace.device).predict(inputs, workspace)
        predicted = checkpoint.task.values(outputs).numpy()
        column[0].set_title(method)
        for axes, true, given in zip(column, labels.values.T, predicted.T, strict=False):
            axes.scatter(true, given, s=5, alpha=0.5, color=RIGHT)
            axes.axline((true[0], true[0]), slope=1, color=MISSED, linewidth=1)
    for axes, name in zip(grid[:, 0], names, strict=True):
        axes.set_ylabel(name[:40], parse_math=False)
    figure.savefig(out, dpi=110)
