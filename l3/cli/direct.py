"""Commands that call the engine in this process, with no service."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from l3 import engine
from l3.checkpoint import Checkpoint
from l3.cli.output import Bars
from l3.data.dataset import Dataset
from l3.data.images import find_images
from l3.errors import InvalidDataset
from l3.manifest import Manifest
from l3.progress import Progress
from l3.segment.export import write_masks
from l3.segment.spec import MaskReport
from l3.service.checks import domain_of
from l3.service.settings import DEFAULT_PROJECT, ServiceSettings
from l3.settings import MaskSettings
from l3.workspace import Workspace


def train(
    folder: Path, task: str, method: str, settings: dict[str, Any], seed: int, out: Path
) -> Manifest:
    with _workspace() as workspace:
        dataset = Dataset.scan(folder, workspace.progress)
        trained = engine.train(dataset, task, method, settings, seed=seed, workspace=workspace)
    trained.save(out)
    return trained.manifest


def adapt(file: Path, folder: Path, settings: dict[str, Any], seed: int, out: Path) -> Manifest:
    checkpoint = Checkpoint.load(file)
    with _workspace() as workspace:
        dataset = Dataset.scan(folder, workspace.progress)
        adapted = engine.adapt(checkpoint, dataset, settings, seed=seed, workspace=workspace)
    adapted.save(out)
    return adapted.manifest


def evaluate(file: Path, folder: Path, standard_split: bool) -> list[dict[str, Any]]:
    checkpoint = Checkpoint.load(file)
    with _workspace() as workspace:
        dataset = Dataset.scan(folder, workspace.progress)
        scores = engine.evaluate(
            checkpoint, dataset, standard_split=standard_split, workspace=workspace
        )
    manifest = checkpoint.manifest
    row = {"method": manifest.method, "domain": domain_of(manifest, dataset), "seed": manifest.seed}
    return [row | asdict(score) for score in scores]


def predict(file: Path, paths: list[Path]) -> list[dict[str, Any]]:
    """A lone folder's images are named from inside it; otherwise, as they were given."""
    checkpoint = Checkpoint.load(file)
    segmenter = checkpoint.manifest.segmenter
    with _workspace() as workspace:
        # Every file is checked before the first is segmented, which may take hours in all.
        images = [image for path in paths for image in _images_at(path)]
        if segmenter and segmenter.preset == "own":
            datasets = [_with_own_masks(path, workspace.progress) for path in paths]
        else:
            datasets = [Dataset.of_images(images, workspace.progress)]
        predictor = engine.Predictor(checkpoint, workspace)
        found = {
            dataset.root / row["file_name"]: row
            for dataset in datasets
            for row in predictor.predict_dataset(dataset)
        }
    lone = len(paths) == 1 and paths[0].is_dir()
    return [
        found[image] | {"file_name": str(image.relative_to(paths[0]) if lone else image)}
        for image in images
    ]


def _images_at(path: Path) -> list[Path]:
    if images := find_images(path) if path.is_dir() else [path]:
        return images
    raise InvalidDataset(f"{path} holds no images.")


def _with_own_masks(path: Path, progress: Progress) -> Dataset:
    if path.is_dir() and (dataset := Dataset.scan(path, progress)).has_own_masks:
        return dataset
    raise InvalidDataset(
        f"This checkpoint predicts from a dataset's own masks, and {path} brings none. Give a "
        "folder with its masks, or first adapt the checkpoint to images without any."
    )


def masks(folder: Path, settings: MaskSettings, out: Path, sample: int | None) -> MaskReport:
    with _workspace() as workspace:
        dataset = Dataset.scan(folder, workspace.progress)
        return write_masks(dataset, settings, workspace, out, sample)


@contextmanager
def _workspace() -> Iterator[Workspace]:
    cache = ServiceSettings.from_environment().cache_of(DEFAULT_PROJECT)
    with Bars() as bars:
        yield Workspace(cache=cache, progress=bars)
