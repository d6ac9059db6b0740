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
from l3.data.images import find_images, read_file
from l3.errors import InvalidDataset
from l3.manifest import Manifest
from l3.segment.export import write_masks
from l3.segment.spec import MaskReport
from l3.service.checks import domain_of
from l3.service.prediction import predict_files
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
    predictions: list[dict[str, Any]] = []
    with _workspace() as workspace:
        predictor = engine.Predictor(checkpoint, workspace)
        loose: list[tuple[str, Path]] = []

        def predict_loose() -> None:
            files = ((name, read_file(path, name)) for name, path in loose)
            for done, prediction in enumerate(predict_files(predictor.predict, files), 1):
                predictions.append(prediction)
                workspace.progress("Predicting", done, len(loose))
            loose.clear()

        for path in paths:
            prefix = Path() if len(paths) == 1 else path
            if not path.is_dir():
                loose.append((str(path), path))
            elif segmenter and segmenter.preset == "own":
                predict_loose()
                for row in predictor.predict_dataset(Dataset.scan(path, workspace.progress)):
                    predictions.append(row | {"file_name": str(prefix / row["file_name"])})
            elif images := find_images(path):
                loose += [(str(prefix / image.relative_to(path)), image) for image in images]
            else:
                raise InvalidDataset(f"{path} holds no images.")
        predict_loose()
    return predictions


def masks(folder: Path, settings: MaskSettings, out: Path, sample: int | None) -> MaskReport:
    with _workspace() as workspace:
        dataset = Dataset.scan(folder, workspace.progress)
        return write_masks(dataset, settings, workspace, out, sample)


@contextmanager
def _workspace() -> Iterator[Workspace]:
    cache = ServiceSettings.from_environment().cache_of(DEFAULT_PROJECT)
    with Bars() as bars:
        yield Workspace(cache=cache, progress=bars)
