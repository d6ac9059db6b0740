"""An experiment's picture: what each method sees of both domains, and what it makes of them."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from l3.data.dataset import Dataset
from l3.data.drawing import overlay, thumbnail
from l3.report.files import RESULTS
from l3.tasks.checkpoint import Checkpoint
from l3.tasks.results import SHOWN, Experiment, shown_rows
from l3.workspace import Workspace

Strip = list[Image.Image]


def draw_results(experiment: Experiment, folder: Path) -> list[str]:
    """Draw a few held-out images of each domain, with each method's masks and reconstructions."""
    source, target, workspace = experiment.source, experiment.target, experiment.workspace
    checkpoints = experiment.with_decoders()
    domains = {}
    for stage, (name, dataset) in enumerate({"Source": source, "Target": target}.items()):
        chosen = {method: pair[stage] for method, pair in checkpoints.items()}
        domains[name] = dict(_strips(chosen, dataset, workspace))

    titles = list(domains["Source"])
    figure = Figure(figsize=(2.4 * SHOWN + 1.5, 1.25 * len(titles) + 0.4), layout="constrained")
    halves = figure.subfigures(1, 2, squeeze=False, wspace=0.03)[0]
    for half, (name, strips) in zip(halves, domains.items(), strict=True):
        half.suptitle(name)
        for title, row in zip(
            titles, half.subplots(len(titles), SHOWN, squeeze=False), strict=True
        ):
            row[0].set_ylabel(title, fontsize=9, parse_math=False)
            for axes in row:
                axes.set(xticks=[], yticks=[], frame_on=False)
            for axes, tile in zip(row, strips.get(title, []), strict=False):
                axes.imshow(tile)
    figure.savefig(folder / RESULTS, dpi=110)
    return [RESULTS]


def _strips(
    checkpoints: Mapping[str, Checkpoint], dataset: Dataset, workspace: Workspace
) -> Iterator[tuple[str, Strip]]:
    rows = shown_rows(dataset)
    images = [thumbnail(dataset.image(row)) for row in rows]
    yield "image", images
    for method, checkpoint in checkpoints.items():
        inputs = checkpoint.inputs(dataset, rows, workspace)
        if checkpoint.manifest.segmenter:
            masks = [overlay(image, inputs.masks(index)) for index, image in enumerate(images)]
            yield f"{method}\nmasks", masks
        decoded = checkpoint.on(workspace.device).model.reconstruct(inputs, workspace)
        if decoded is not None:
            frames = (255 * decoded.permute(0, 2, 3, 1).numpy()).round().astype(np.uint8)
            tiles = [
                Image.fromarray(frame).resize(image.size, Image.Resampling.NEAREST)
                for frame, image in zip(frames, images, strict=True)
            ]
            yield f"{method}\nreconstruction", tiles
