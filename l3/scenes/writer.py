"""Writes a run of scenes as a labelled dataset."""

import json
import pkgutil
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from l3.errors import InvalidSettings
from l3.folders import check_empty, filling, write_table
from l3.progress import Progress, silent
from l3.scenes.base import Renderer
from l3.settings import unknown

MAX_COUNT = 2_000_000
KINDS = {
    "arm": "l3.scenes.arm:ArmRenderer",
    "sunlight": "l3.scenes.shadow:Sunlight",
    "pointlight": "l3.scenes.shadow:Pointlight",
}
"""Named, since renderers are slow to import."""


def walk(sizes: Sequence[int], count: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """(count, factors) levels, where each row differs from the last in exactly two factors."""
    changing = rng.random((count, len(sizes))).argsort(axis=1) < 2
    offsets = rng.integers(1, sizes, changing.shape) * changing
    return (rng.integers(sizes) + offsets.cumsum(axis=0)) % sizes


def write_scenes(
    kind: str, look: str | None, count: int, seed: int, out: Path, progress: Progress = silent
) -> str:
    """Gives the look, by default the plainest. A seed gives the same factors in every look."""
    if kind not in KINDS:
        raise unknown("scene", kind, list(KINDS))
    scene: type[Renderer] = pkgutil.resolve_name(KINDS[kind])
    look = look or scene.LOOKS[0]
    if look not in scene.LOOKS:
        raise unknown("look", look, list(scene.LOOKS))
    if not 1 <= count <= MAX_COUNT or seed < 0:
        raise InvalidSettings(
            f"Give a count from 1 to {MAX_COUNT:,} and a seed of 0 or more, not {count} and {seed}."
        )
    check_empty(out)

    rng = np.random.default_rng(seed)
    factors = walk(scene.SIZES, count, rng)
    names = [f"images/{index:07d}.png" for index in range(count)]
    renderer = scene(look)
    with filling(out) as folder:
        (folder / "images").mkdir()
        (folder / "true-masks").mkdir()
        for index, name in enumerate(names):
            image, truth = renderer.render(factors[index], rng)
            Image.fromarray(image).save(folder / name)
            Image.fromarray(truth).save(folder / "true-masks" / Path(name).name)
            progress(f"Rendering {look} scenes", index + 1, count)
        labels = map(renderer.labels, factors)
        rows = ([name, *values.values()] for name, values in zip(names, labels, strict=True))
        write_table(folder / "metadata.csv", ["file_name", *renderer.labels(factors[0])], rows)
        write_table(folder / "pairs.csv", ["first", "second"], pairwise(names))
        if scene.EDGES:
            (folder / "graph.json").write_text(json.dumps({"edges": scene.EDGES}) + "\n")
    return look
