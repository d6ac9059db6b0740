"""This draws what each latent changes in a decoded image."""

from pathlib import Path

import torch
from torch import Tensor

from l3.tasks.checkpoint import Checkpoint
from l3.tasks.results import Experiment
from l3.tasks.traversals import STEPS, draw_traversals

MAX_LATENTS = 12
DEVIATIONS = 1.7
"""A traversal goes this many deviations each way, which spans a uniform distribution."""


def draw_latents(experiment: Experiment, folder: Path) -> list[str]:
    return draw_traversals(experiment, _paths, folder)


def _paths(checkpoint: Checkpoint, start: Tensor) -> dict[str, Tensor]:
    """Return a traversal of each of the latents that vary most."""
    spread, paths = checkpoint.task.spread, {}
    assert spread
    deviations = spread.covariance.diagonal().sqrt()
    for latent in deviations.argsort(descending=True)[:MAX_LATENTS].tolist():
        path = paths[f"latent {latent}"] = start.repeat(STEPS, 1)
        offsets = torch.linspace(-DEVIATIONS, DEVIATIONS, STEPS) * deviations[latent]
        path[:, latent] = spread.mean[latent] + offsets
    return paths
