"""This draws the graphs that methods have learnt, and what each factor changes in an image."""

import textwrap
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

from l3.data.drawing import MISSED, RIGHT, WRONG
from l3.data.formats.graph import Edges
from l3.tasks.causal.concepts import Concepts
from l3.tasks.checkpoint import Checkpoint
from l3.tasks.results import Experiment
from l3.tasks.traversals import STEPS, draw_traversals


def draw_factors(experiment: Experiment, folder: Path) -> list[str]:
    return draw_traversals(experiment, _paths, folder)


def _paths(checkpoint: Checkpoint, start: Tensor) -> dict[str, Tensor]:
    concepts, paths = Concepts(checkpoint.manifest.labels), {}
    for name, span in zip(concepts.names, concepts.spans, strict=True):
        path = paths[name[:30]] = start.repeat(STEPS, 1)
        width = span.stop - span.start
        names = torch.eye(width)[torch.arange(STEPS) % width]
        path[:, span] = names if width > 1 else torch.linspace(-1, 1, STEPS)[:, None]
    return paths


def draw_graphs(experiment: Experiment, folder: Path) -> list[str]:
    manifests = {name: checkpoint.manifest for name, checkpoint in experiment.final.items()}
    factors, true = list(next(iter(manifests.values())).labels), experiment.source.index.graph
    true = true and [edge for edge in true if set(edge) <= set(factors)]
    learnt = {name: manifest.graph or [] for name, manifest in manifests.items()}
    draw_edges(factors, learnt, true, folder / "graph.png")
    return ["graph.png"]


def draw_edges(
    factors: Sequence[str], learnt: Mapping[str, Edges], true: Edges | None, out: Path
) -> None:
    """Draw each method's graph. Given the true one, wrong edges are red and missed ones dotted."""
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
    """Return a position for each factor, with every effect below its causes."""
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
