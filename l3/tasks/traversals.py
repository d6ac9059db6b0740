"""A latent traversal shows what changes in a decoded image as one latent does."""

from collections.abc import Callable
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

from l3.tasks.checkpoint import Checkpoint
from l3.tasks.results import Experiment, shown_rows

STEPS = 7
Paths = Callable[[Checkpoint, Tensor], dict[str, Tensor]]
"""From one image's latents, this gives (STEPS, latents) for each row of the picture, by title."""


@torch.no_grad()
def draw_traversals(experiment: Experiment, paths_of: Paths, folder: Path) -> list[str]:
    """Draw each method's traversals around one held-out image of the target."""
    target, workspace = experiment.target, experiment.workspace
    checkpoints = experiment.with_decoders()
    figure = Figure(figsize=(5 * len(checkpoints), 6.5), layout="constrained")
    panels = figure.subplots(1, len(checkpoints), squeeze=False)[0]
    for axes, (method, (_, checkpoint)) in zip(panels, checkpoints.items(), strict=True):
        model = checkpoint.on(workspace.device).model
        inputs = checkpoint.inputs(target, shown_rows(target)[:1], workspace)
        paths = paths_of(checkpoint, model.predict(inputs, workspace)[0])
        decoded = model.decode(torch.cat(list(paths.values())).to(workspace.device))
        assert decoded is not None
        side = decoded.shape[-1]
        grid = decoded.cpu().unflatten(0, (-1, STEPS)).permute(0, 3, 1, 4, 2)
        axes.imshow(grid.reshape(-1, STEPS * side, 3))
        axes.set_yticks([(row + 0.5) * side for row in range(len(paths))], paths, parse_math=False)
        axes.set(title=method, xticks=[])
    figure.savefig(folder / "traversals.png", dpi=110)
    return ["traversals.png"]
