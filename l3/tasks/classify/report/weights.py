"""This shows the source images that `dcdan` weighted most and least."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from l3.core.csv_files import escape_formula, write_table
from l3.core.hashes import short_hashes
from l3.data.dataset import Dataset
from l3.data.drawing import thumbnail
from l3.data.labels import LABEL
from l3.errors import InvalidDataset
from l3.tasks.checkpoint import Checkpoint
from l3.tasks.classify.labels import read_classes

SHOWN = 8


def write_weights(checkpoint: Checkpoint, source: Dataset, folder: Path) -> list[str]:
    if checkpoint.image_weights is None:
        return []
    labels = read_classes(source, training=False)
    labels = labels.renumbered(source.by_content(labels.rows))
    hashes = short_hashes(source.samples[row].digest for row in labels.rows)
    _, in_source, in_checkpoint = np.intersect1d(hashes, checkpoint.trained_on, return_indices=True)
    if not len(in_source):
        raise InvalidDataset("The checkpoint was trained on none of these images. Give its source.")
    weights = checkpoint.image_weights.numpy()[in_checkpoint]
    order = np.argsort(-weights, kind="stable")
    names = [labels.levels[LABEL][code] for code in labels.column(LABEL)[in_source[order]]]
    ranked = list(zip(labels.rows[in_source[order]].tolist(), names, weights[order], strict=True))
    write_table(
        folder / "weights.csv",
        ["file_name", "label", "weight"],
        (
            [escape_formula(source.samples[row].file_name), escape_formula(name), f"{weight:.4g}"]
            for row, name, weight in ranked
        ),
    )

    figure = Figure(figsize=(1.6 * SHOWN, 4.2), layout="constrained")
    ends = {"Highest weights, where 1 is the mean": ranked, "Lowest weights": ranked[::-1]}
    for half, (title, images) in zip(
        figure.subfigures(2, 1, squeeze=False)[:, 0], ends.items(), strict=True
    ):
        half.suptitle(title)
        for place, (row, name, weight) in enumerate(images[:SHOWN], 1):
            axes = half.add_subplot(1, SHOWN, place, xticks=[], yticks=[])
            axes.imshow(thumbnail(source.image(row)))
            axes.set_xlabel(f"{name[:18]}: {weight:.2f}", fontsize=8, parse_math=False)
    figure.savefig(folder / "weights.png", dpi=100)
    return ["weights.csv", "weights.png"]
