"""Render a sequence of scenes, and write them as a labelled dataset."""

import json
import pkgutil
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from l3.core.atomic import check_empty, staging_folder
from l3.core.csv_files import write_table
from l3.core.progress import Progress, silent
from l3.core.settings import unknown
from l3.errors import InvalidSettings
from l3.scenes.base import Renderer

if TYPE_CHECKING:
    from l3.scenes.counting import CountingRenderer

MAX_COUNT = 2_000_000
KINDS = {
    "arm": "l3.scenes.arm:ArmRenderer",
    "sunlight": "l3.scenes.shadow:Sunlight",
    "pointlight": "l3.scenes.shadow:Pointlight",
    "counting": "l3.scenes.counting:CountingRenderer",
}
"""The renderer of each kind of scene, as an import path, since renderers are slow to import."""

Save = Callable[[int, NDArray[np.uint8], NDArray[np.uint8]], str]
"""A function that writes a scene's image and ground-truth mask, and returns the image's name."""


def walk(sizes: Sequence[int], count: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Return (count, factors) levels, in which consecutive rows differ in exactly two factors."""
    changing = rng.random((count, len(sizes))).argsort(axis=1) < 2
    offsets = rng.integers(1, sizes, changing.shape) * changing
    return (rng.integers(sizes) + offsets.cumsum(axis=0)) % sizes


def write_scenes(
    kind: str, look: str | None, count: int, seed: int, out: Path, progress: Progress = silent
) -> str:
    """Render `count` scenes into `out`, and return the look, which defaults to the plainest.

    The same seed gives the same factors in every look.
    """
    if kind not in KINDS:
        raise unknown("scene", kind, list(KINDS))
    scene = pkgutil.resolve_name(KINDS[kind])
    look = look or scene.LOOKS[0]
    if look not in scene.LOOKS:
        raise unknown("look", look, list(scene.LOOKS))
    if not 1 <= count <= MAX_COUNT or seed < 0:
        raise InvalidSettings(
            f"Give a count from 1 to {MAX_COUNT:,} and a seed of 0 or more, not {count} and {seed}."
        )
    check_empty(out)

    with staging_folder(out) as folder:
        (folder / "images").mkdir()
        (folder / "true-masks").mkdir()

        def save(index: int, image: NDArray[np.uint8], truth: NDArray[np.uint8]) -> str:
            name = f"{index:07d}.png"
            Image.fromarray(image).save(folder / "images" / name)
            Image.fromarray(truth).save(folder / "true-masks" / name)
            progress(f"Rendering {look} scenes", index + 1, count)
            return f"images/{name}"

        write = _write_questions if kind == "counting" else _write_factors
        write(scene(look), count, np.random.default_rng(seed), folder, save)
    return look


def _write_factors(
    renderer: Renderer, count: int, rng: np.random.Generator, folder: Path, save: Save
) -> None:
    factors = walk(renderer.SIZES, count, rng)
    names = [save(index, *renderer.render(row, rng)) for index, row in enumerate(factors)]
    labels = map(renderer.labels, factors)
    rows = ([name, *values.values()] for name, values in zip(names, labels, strict=True))
    write_table(folder / "metadata.csv", ["file_name", *renderer.labels(factors[0])], rows)
    write_table(folder / "pairs.csv", ["first", "second"], pairwise(names))
    if renderer.EDGES:
        (folder / "graph.json").write_text(json.dumps({"edges": renderer.EDGES}) + "\n")


def _write_questions(
    renderer: "CountingRenderer", count: int, rng: np.random.Generator, folder: Path, save: Save
) -> None:
    from l3.scenes.counting import draw_scene
    from l3.scenes.counting_questions import QuestionGenerator

    # The camera draws from a stream of its own, so that every look has the same scenes.
    camera, generator = rng.spawn(1)[0], QuestionGenerator(rng)
    with (folder / "metadata.jsonl").open("w", encoding="utf-8") as file:
        for index in range(count):
            objects = draw_scene(rng)
            name = save(index, *renderer.render(objects, camera))
            file.writelines(
                json.dumps({"file_name": name, **q}) + "\n" for q in generator.ask(objects)
            )
