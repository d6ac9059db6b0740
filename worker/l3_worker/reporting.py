"""An experiment's last step: its steps have done the work, and what is left is to show it."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from l3 import catalog
from l3.checkpoint import Checkpoint
from l3.data.dataset import Dataset
from l3.engine import assess
from l3.report.answers import draw_answers
from l3.report.charts import draw_graphs, draw_noise, draw_scores
from l3.report.classes import write_classes
from l3.report.decoders import with_decoders
from l3.report.pictures import draw_results
from l3.report.summary import summarise, write_summary
from l3.report.traversals import draw_traversals
from l3.report.values import draw_values
from l3.report.weights import write_weights
from l3.service.errors import describe
from l3.service.specs import ExperimentSpec
from l3.tasks.regress import Regress
from l3.workspace import Workspace
from l3_worker.work import Work


def report(spec: ExperimentSpec, work: Work, workspace: Workspace) -> dict[str, Any]:
    lines = summarise(work.runs)
    files, warnings = write_summary(lines, work.out), []
    direction = spec.all_directions[0]
    source, target = (work.datasets[id].open() for id in (direction.source, direction.target))
    pairs = {
        name: (
            Checkpoint.load(work.checkpoints[a].fetch()),
            Checkpoint.load(work.checkpoints[b].fetch()),
        )
        for name, (a, b) in work.role.pictured.items()
    }
    target = catalog.as_target(
        spec.task, target.without(work.dataset(direction.check)), source.images_digest
    )
    final = {name: pair[1] for name, pair in pairs.items()}
    first = next(iter(final.values()))

    @cache
    def shown() -> dict[str, tuple[Checkpoint, Checkpoint]]:
        return {
            name: with_decoders(*pair, source, target, workspace) for name, pair in pairs.items()
        }

    def traversals(out: Path) -> None:
        draw_traversals({name: pair[1] for name, pair in shown().items()}, target, out, workspace)

    drawings: dict[str, Callable[[Path], list[str] | None]] = {}
    if not source.index.feature_width:
        drawings["results.png"] = lambda out: draw_results(shown(), source, target, out, workspace)
        if source.questions and catalog.find_task(spec.task).asks:
            drawings["answers.png"] = lambda out: draw_answers(
                final, source, target, out, workspace
            )
    if any(line.noise for line in lines):
        drawings["noise.png"] = lambda out: draw_noise(lines, out)
    if lines:
        drawings["scores.png"] = lambda out: draw_scores(lines, out)
    if first.task.spread:
        drawings["traversals.png"] = traversals
    if first.manifest.graph is not None:
        factors, true = list(first.manifest.labels), source.index.graph
        learnt = {name: checkpoint.manifest.graph or [] for name, checkpoint in final.items()}
        true = true and [edge for edge in true if set(edge) <= set(factors)]
        drawings["graph.png"] = lambda out: draw_graphs(factors, learnt, true, out)
    if spec.task == "classify" and catalog.can_score(first.manifest, target):
        drawings["confusion.png"] = lambda out: _classes(final, target, out.parent, workspace)
    if isinstance(first.task, Regress) and catalog.can_score(first.manifest, target):
        drawings["values.png"] = lambda out: draw_values(final, target, out, workspace)
    if weighing := [trained for trained, _ in pairs.values() if trained.image_weights is not None]:
        drawings["weights.png"] = lambda out: write_weights(weighing[0], source, out.parent)
    for name, draw in drawings.items():
        try:
            files += draw(work.out / name) or [name]
        except Exception as error:
            # The scores and checkpoints are sound, and must not be reported as failed.
            warnings.append(f"{name} could not be drawn: {describe(error)}")
    return {"files": files, "warnings": warnings}


def _classes(
    checkpoints: dict[str, Checkpoint], target: Dataset, folder: Path, workspace: Workspace
) -> list[str]:
    found = {
        name: assess(checkpoint, target, standard_split=True, workspace=workspace).confusion
        for name, checkpoint in checkpoints.items()
    }
    return write_classes({name: one for name, one in found.items() if one}, folder)
