"""Latent traversals: what changes in a decoded image as one latent does."""

from collections.abc import Mapping
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

from l3.causal.concepts import Concepts
from l3.checkpoint import Checkpoint
from l3.data.dataset import Dataset
from l3.engine import checkpoint_inputs
from l3.report.pictures import shown_rows
from l3.workspace import Workspace

STEPS = 7
MAX_LATENTS = 12
REACH = 1.7
"""Deviations of the source's latents, to either side: the range of an even spread."""


@torch.no_grad()
def draw_traversals(
    checkpoints: Mapping[str, Checkpoint], dataset: Dataset, out: Path, workspace: Workspace
) -> None:
    """Around one held-out image, for checkpoints that have latents."""
    figure = Figure(figsize=(5 * len(checkpoints), 6.5), layout="constrained")
    panels = figure.subplots(1, len(checkpoints), squeeze=False)[0]
    for axes, (method, checkpoint) in zip(panels, checkpoints.items(), strict=True):
        model = checkpoint.model.to(workspace.device)
        inputs = checkpoint_inputs(checkpoint, dataset, shown_rows(dataset)[:1], workspace)
        paths = _paths(checkpoint, model.predict(inputs, workspace)[0])
        decoded = model.decode(torch.cat(list(paths.values())).to(workspace.device))
        assert decoded is not None
        side = decoded.shape[-1]
        grid = decoded.cpu().unflatten(0, (-1, STEPS)).permute(0, 3, 1, 4, 2)
        axes.imshow(grid.reshape(-1, STEPS * side, 3))
        axes.set_yticks([(row + 0.5) * side for row in range(len(paths))], paths, parse_math=False)
        axes.set(title=method, xticks=[])
    figure.savefig(out, dpi=110)


def _paths(checkpoint: Checkpoint, start: Tensor) -> dict[str, Tensor]:
    """(STEPS, latents) for each factor of `causal`, or else for the latents that vary most."""
    paths = {}
    if checkpoint.manifest.graph is not None:
        concepts = Concepts(checkpoint.manifest.labels)
        for name, span in zip(concepts.names, concepts.spans, strict=True):
            path = paths[name[:30]] = start.repeat(STEPS, 1)
            width = span.stop - span.start
            names = torch.eye(width)[torch.arange(STEPS) % width]
            path[:, span] = names if width > 1 else torch.linspace(-1, 1, STEPS)[:, None]
        return paths
    spread = checkpoint.task.spread
    assert spread
    deviations = spread.covariance.diagonal().sqrt()
    for latent in deviations.argsort(descending=True)[:MAX_LATENTS].tolist():
        path = paths[f"latent {latent}"] = start.repeat(STEPS, 1)
        offsets = torch.linspace(-REACH, REACH, STEPS) * deviations[latent]
        path[:, latent] = spread.mean[latent] + offsets
    return paths
