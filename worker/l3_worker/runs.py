"""What each kind of job asks of the engine. Runs in the attempt's own process."""

from dataclasses import asdict
from typing import Any

from l3 import engine
from l3.checkpoint import Checkpoint
from l3.progress import Progress
from l3.report.classes import write_classes
from l3.report.weights import write_weights
from l3.segment.export import write_masks
from l3.segment.extraction import extract
from l3.service.jsontext import json_ready, to_json
from l3.service.specs import (
    AdaptSpec,
    EvaluateSpec,
    ExperimentSpec,
    ExtractSpec,
    PredictSpec,
    TrainSpec,
)
from l3.service.store import CHECKPOINT_FILE
from l3.settings import MaskSettings
from l3.workspace import Workspace
from l3_worker.reporting import report
from l3_worker.work import Work

Result = dict[str, Any]


def run(work: Work, progress: Progress) -> Result:
    workspace = Workspace(cache=work.cache, progress=progress)
    match spec := work.spec:
        case ExtractSpec():
            return _extract(spec, work, workspace)
        case TrainSpec():
            return _train(spec, work, workspace)
        case AdaptSpec():
            return _adapt(spec, work, workspace)
        case EvaluateSpec():
            return _evaluate(spec, work, workspace)
        case PredictSpec():
            return _predict(spec, work, workspace)
        case ExperimentSpec():
            return report(spec, work, workspace)


def _extract(spec: ExtractSpec, work: Work, workspace: Workspace) -> Result:
    dataset, settings = work.datasets[spec.dataset].open(), MaskSettings.parse(spec.settings)
    if work.role.part:
        made = extract(dataset, settings, workspace, work.role.part)
        return {"report": made.model_dump(mode="json")}
    made = write_masks(dataset, settings, workspace, work.out, spec.sample)
    return {"report": made.model_dump(mode="json"), "files": ["masks.jsonl", "preview.png"]}


def _train(spec: TrainSpec, work: Work, workspace: Workspace) -> Result:
    dataset = work.datasets[spec.dataset].open()
    trained = engine.train(
        dataset,
        spec.task,
        spec.method,
        spec.all_settings,
        target=work.dataset(spec.target),
        seed=spec.seed,
        hold_out=spec.hold_out,
        workspace=workspace,
    )
    trained.save(work.out / CHECKPOINT_FILE)
    if trained.image_weights is None or work.is_step:
        return {}
    return {"files": write_weights(trained, dataset, work.out)}


def _adapt(spec: AdaptSpec, work: Work, workspace: Workspace) -> Result:
    checkpoint = Checkpoint.load(work.checkpoints[spec.checkpoint])
    adapted = engine.adapt(
        checkpoint,
        work.datasets[spec.dataset].open(),
        spec.settings,
        method=spec.method,
        source=work.dataset(spec.source),
        seed=spec.seed,
        hold_out=spec.hold_out,
        noise=spec.noise,
        workspace=workspace,
    )
    adapted.save(work.out / CHECKPOINT_FILE)
    return json_ready(adapted.manifest.model_dump(include={"verdict"}))


def _evaluate(spec: EvaluateSpec, work: Work, workspace: Workspace) -> Result:
    checkpoint, splits = Checkpoint.load(work.checkpoints[spec.checkpoint]), work.role.splits
    found = engine.assess(
        checkpoint,
        work.datasets[spec.dataset].open(),
        standard_split=spec.standard_split,
        noise=spec.noise,
        workspace=workspace,
    )
    scores = [asdict(score) for score in found.scores if splits is None or score.split in splits]
    result = {"scores": json_ready(scores)}
    if found.confusion:
        result["warnings"] = found.confusion.warnings
        if not work.is_step:
            result["files"] = write_classes({checkpoint.manifest.method: found.confusion}, work.out)
    return result


def _predict(spec: PredictSpec, work: Work, workspace: Workspace) -> Result:
    predictor = engine.Predictor(Checkpoint.load(work.checkpoints[spec.checkpoint]), workspace)
    dataset = work.datasets[spec.dataset].open()
    predictions = predictor.predict_dataset(dataset, spec.do, spec.question)
    (work.out / "predictions.json").write_bytes(to_json({"predictions": predictions}))
    return {"files": ["predictions.json"]}
