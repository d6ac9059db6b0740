"""Commands that call the engine in this process, with no service."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from l3 import engine
from l3.cache import holding
from l3.checkpoint import Checkpoint
from l3.cli.output import Bars
from l3.data.dataset import Dataset
from l3.folders import filling
from l3.manifest import Manifest
from l3.report.classes import write_classes
from l3.report.weights import write_weights
from l3.resuming import Resumption
from l3.segment.export import write_masks
from l3.segment.spec import MaskReport
from l3.service.checks import domain_of
from l3.service.settings import DEFAULT_PROJECT, ServiceSettings
from l3.settings import MaskSettings
from l3.workspace import Workspace


def train(
    dataset: Dataset,
    target: Dataset | None,
    task: str,
    method: str,
    settings: dict[str, Any],
    seed: int,
    hold_out: bool,
    out: Path,
) -> Manifest:
    with _workspace() as workspace:
        trained = engine.train(
            dataset,
            task,
            method,
            settings,
            target=target,
            hold_out=hold_out,
            seed=seed,
            workspace=workspace,
        )
    trained.save(out)
    return trained.manifest


def adapt(
    file: Path,
    dataset: Dataset,
    source: Dataset | None,
    check: Dataset | None,
    method: str,
    settings: dict[str, Any],
    seed: int,
    noise: int,
    hold_out: bool,
    out: Path,
) -> Manifest:
    checkpoint = Checkpoint.load(file)
    with _workspace() as workspace:
        adapted = engine.adapt(
            checkpoint,
            dataset,
            settings,
            method=method,
            source=source,
            check=check,
            seed=seed,
            noise=noise,
            hold_out=hold_out,
            workspace=workspace,
        )
    adapted.save(out)
    return adapted.manifest


def evaluate(
    file: Path,
    dataset: Dataset,
    standard_split: bool,
    noise: int,
    weights: Path | None,
    out: Path | None,
) -> dict[str, Any]:
    checkpoint = Checkpoint.load(file, weights)
    with _workspace() as workspace:
        found = engine.assess(
            checkpoint, dataset, standard_split=standard_split, noise=noise, workspace=workspace
        )
    manifest = checkpoint.manifest
    run = {"method": manifest.method, "domain": domain_of(manifest, dataset), "seed": manifest.seed}
    document: dict[str, Any] = {"metrics": []}
    for score in found.scores:
        row = run | {"name": score.name, "value": score.value, "samples": score.samples}
        row["interval"] = score.interval
        condition = {k: v for k, v in {"noise": noise, "split": score.split}.items() if v}
        document["metrics"].append(row | ({"condition": condition} if condition else {}))
    if confusion := found.confusion:
        document["classes"] = confusion.per_class()
        document["confusion"] = confusion.counts.tolist()
        document["warnings"] = confusion.warnings
        if out:
            with filling(out) as scratch:
                document["files"] = write_classes({manifest.method: confusion}, scratch)
    return document


def import_weights(
    weights: Path, arch: str, classes: list[str], preprocessing: dict[str, Any], out: Path
) -> Manifest:
    imported = engine.import_weights(weights, arch, classes, preprocessing)
    imported.save(out)
    return imported.manifest


def export(file: Path, weights: Path | None, out: Path, *, as_onnx: bool) -> None:
    (engine.export_onnx if as_onnx else engine.export_bundle)(Checkpoint.load(file, weights), out)


def image_weights(file: Path, source: Dataset, out: Path) -> list[str]:
    checkpoint = Checkpoint.load(file)
    with filling(out) as scratch:
        return write_weights(checkpoint, source, scratch)


def predict(
    file: Path,
    datasets: list[Dataset],
    do: dict[str, str],
    question: str | None,
    weights: Path | None,
) -> dict[Path, dict[str, Any]]:
    """Each image's prediction, by its path."""
    with _workspace() as workspace:
        predictor = engine.Predictor(Checkpoint.load(file, weights), workspace)
        return {
            dataset.root / row["file_name"]: row
            for dataset in datasets
            for row in predictor.predict_dataset(dataset, do, question)
        }


def masks(dataset: Dataset, settings: MaskSettings, out: Path, sample: int | None) -> MaskReport:
    with _workspace() as workspace:
        return write_masks(dataset, settings, workspace, out, sample)


@contextmanager
def _workspace() -> Iterator[Workspace]:
    settings = ServiceSettings.from_environment()
    resume = Resumption(settings.home / "training", settings.save_seconds)
    with holding(cache := settings.cache_of(DEFAULT_PROJECT)), Bars() as bars:
        yield Workspace(cache, progress=bars, resume=resume)
