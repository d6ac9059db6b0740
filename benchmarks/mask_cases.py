"""The measurements of benchmarks/masks.py. Each runs in a process of its own."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks import truth
from l3.core.settings import MaskSettings
from l3.data.dataset import Dataset
from l3.data.images import read_image
from l3.data.masks import Masks
from l3.masks.export import write_masks
from l3.masks.extraction import choose_masker
from l3.masks.masker import Masker
from l3.masks.sam.weights import HUB, sam_spec
from l3.workspace import Workspace

Result = dict[str, Any]


def generator(kind: str, folder: Path, count: int, preset: str, max_masks: int) -> Result:
    """From the file to its masks. Loading the model is not timed."""
    segment = (_pipeline if preset == "transformers" else _preset)(preset, max_masks)
    result: Result = {"seconds": [], "overlaps": [], "masks": []}
    for file, segments in getattr(truth, kind)(folder, count):
        start = time.perf_counter()
        masks = segment(read_image(file.read_bytes(), file.name))
        result["seconds"].append(time.perf_counter() - start)
        result["overlaps"].append(truth.best_overlaps(segments, masks))
        result["masks"].append(len(masks))
    return result


def distilled(folder: Path) -> Result:
    """All is timed, from an empty cache: reading, loading SAM, teaching, audit and storing."""
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        dataset = Dataset.scan(folder)
        look = choose_masker(dataset, MaskSettings(preset="distilled"), Workspace(Path(cache)))
        masks_of = look.extract(dataset, range(len(dataset)))
        seconds = (time.perf_counter() - start) / len(dataset)
        stored = sum(file.stat().st_size for file in Path(cache, "masks", look.spec.key).iterdir())
        scenes = enumerate(truth.arm(folder, len(dataset)))
        return {
            "seconds": [seconds] * len(dataset),
            "overlaps": [truth.best_overlaps(held, masks_of(row)) for row, (_, held) in scenes],
            "masks": [len(masks_of(row)) for row in range(len(dataset))],
            "bytes": stored / len(dataset),
            "segmenter": look.spec,
        }


def audit(folder: Path) -> Result:
    look = choose_masker(Dataset.scan(folder), MaskSettings(preset="distilled"), Workspace())
    return {"segmenter": look.spec}


def large_photograph(folder: Path) -> Result:
    """`l3 masks` on a COCO photograph enlarged to 24 megapixels, with masks at that size."""
    file, _ = next(truth.coco(folder, 1))
    with tempfile.TemporaryDirectory() as scratch:
        Image.open(file).resize((6000, 4000)).save(Path(scratch, "large.jpg"))
        start = time.perf_counter()
        dataset, settings = Dataset.scan(scratch), MaskSettings(max_masks=100)
        write_masks(dataset, settings, Workspace(), Path(scratch, "out"))
        return {"seconds": time.perf_counter() - start}


def _preset(preset: str, max_masks: int) -> Callable[[Image.Image], Masks]:
    settings = MaskSettings.parse({"preset": preset, "max_masks": max_masks})
    look = Masker(sam_spec(settings), Workspace())
    look.segment([])
    return lambda image: look.segment([image])[0]


def _pipeline(name: str, max_masks: int) -> Callable[[Image.Image], Masks]:
    """With the weights that `fast` runs, and the pipeline's own prompts and thresholds."""
    from transformers import pipeline

    repository, revision = HUB["sam2.1-tiny"]
    generate = pipeline("mask-generation", repository, revision=revision, device=Workspace().device)

    def segment(image: Image.Image) -> Masks:
        found = generate(image, points_per_batch=8)
        best = found["scores"].argsort(descending=True)[:max_masks].tolist()
        planes = np.array([np.asarray(found["masks"][index].cpu()) for index in best], bool)
        return Masks.encode(planes.reshape(-1, image.height, image.width))

    return segment
