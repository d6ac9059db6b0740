"""This writes the tables and pictures of a job: those of every task, and the task's own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from l3 import catalog
from l3.catalog import Output
from l3.core.plugins import resolve
from l3.data.dataset import Dataset
from l3.engine.evaluation import assess
from l3.engine.validate.datasets import can_score
from l3.report.decoders import with_decoders
from l3.report.files import NOISE, RESULTS, SCORES, outputs_of
from l3.report.summary import Line
from l3.tasks.checkpoint import Checkpoint
from l3.tasks.results import Experiment, Scored
from l3.workspace import Workspace

Drawing = tuple[str, Callable[[Path], list[str]]]
"""This is a file's name, for messages, and the function that writes it into a folder."""


def write_training(checkpoint: Checkpoint, source: Dataset, folder: Path) -> list[str]:
    outputs = outputs_of(catalog.find_task(checkpoint.manifest.task), "train")
    return [name for own in outputs for name in resolve(own.write)(checkpoint, source, folder)]


def write_evaluation(checkpoint: Checkpoint, scored: Scored, folder: Path) -> list[str]:
    outputs = outputs_of(catalog.find_task(checkpoint.manifest.task), "evaluate")
    by_method = {checkpoint.manifest.method: scored}
    return [name for own in outputs for name in resolve(own.write)(by_method, folder)]


def experiment_drawings(
    pairs: Mapping[str, tuple[Checkpoint, Checkpoint]],
    source: Dataset,
    target: Dataset,
    lines: Sequence[Line],
    workspace: Workspace,
) -> Iterator[Drawing]:
    """Yield an experiment's drawings. `pairs` has each method's trained and final checkpoint."""
    # matplotlib is slow to import, and the other jobs need it only for some of a task's outputs.
    from l3.report.charts import draw_noise, draw_scores
    from l3.report.pictures import draw_results

    manifest = next(iter(pairs.values()))[1].manifest
    task = catalog.find_task(manifest.task)
    target = task.as_target(target, source.images_digest)
    trained, final = ({name: pair[at] for name, pair in pairs.items()} for at in (0, 1))

    @cache
    def decodable() -> dict[str, tuple[Checkpoint, Checkpoint]]:
        return {n: with_decoders(*pair, source, target, workspace) for n, pair in pairs.items()}

    @cache
    def scored() -> dict[str, Scored]:
        found = {
            name: assess(own, target, standard_split=True, workspace=workspace).scored
            for name, own in final.items()
            if can_score(own.manifest, target)
        }
        return {name: own for name, own in found.items() if own}

    experiment = Experiment(source, target, trained, final, decodable, workspace)

    def write(output: Output, folder: Path) -> list[str]:
        function = resolve(output.write)
        if output.job == "train":
            written = (function(checkpoint, source, folder) for checkpoint in trained.values())
            return next(filter(None, written), [])
        if output.job == "evaluate":
            return function(scored(), folder) if scored() else []
        return function(experiment, folder)

    if not source.index.feature_width:
        yield RESULTS, partial(draw_results, experiment)
    if any(line.noise for line in lines):
        yield NOISE, partial(draw_noise, task, lines)
    if lines:
        yield SCORES, partial(draw_scores, task, lines)
    for output in task.outputs:
        yield output.files[-1], partial(write, output)
