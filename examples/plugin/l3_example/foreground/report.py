"""The pictures of `foreground`."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from l3.data.drawing import heat_overlay, sheet, thumbnail
from l3.tasks.results import Experiment, Scored, shown_rows


def draw_overlaps(scored: Mapping[str, Scored], folder: Path) -> list[str]:
    """Draw a histogram of each method's IoUs, which shows no image."""
    axes = (figure := Figure()).subplots()
    for method, own in scored.items():
        overlaps = own.task.each(own.outputs, own.labels)["overlap"]
        axes.hist(overlaps, range=(0, 1), alpha=0.5, label=method)
    axes.legend()
    figure.savefig(folder / "overlaps.png")
    return ["overlaps.png"]


def draw_objects(experiment: Experiment, folder: Path) -> list[str]:
    """Draw what each method finds in a few of the target's images."""
    target, workspace, tiles = experiment.target, experiment.workspace, []
    rows = shown_rows(target)
    for checkpoint in experiment.final.values():
        inputs = checkpoint.inputs(target, rows, workspace)
        maps = checkpoint.model.to(workspace.device).predict(inputs, workspace)
        for row, found in zip(rows, maps, strict=True):
            tiles.append(thumbnail(heat_overlay(target.image(row), found > 0)))
    sheet(tiles, len(rows)).save(folder / "objects.png")
    return ["objects.png"]
