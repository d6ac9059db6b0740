"""This lists the files that jobs write beside their checkpoints. It imports no torch."""

from collections.abc import Collection, Iterator

from l3.catalog import Output, Task
from l3.tasks.entry import Job

TABLES = ("table.json", "table.csv", "table.md")
RESULTS, SCORES, NOISE = "results.png", "scores.png", "noise.png"


def outputs_of(task: Task, job: Job) -> Iterator[Output]:
    return (output for output in task.outputs if output.job == job)


def files_of(task: Task, job: Job) -> list[str]:
    return [name for output in outputs_of(task, job) for name in output.files]


def experiment_files(
    task: Task, methods: Collection[str] | None = None, *, noise: bool = True, scored: bool = True
) -> list[str]:
    """List what an experiment writes. By default that is all that it could."""
    own = [
        name
        for output in task.outputs
        if (scored or output.job != "evaluate")
        and (methods is None or not output.methods or set(output.methods) & set(methods))
        for name in output.files
    ]
    return [*TABLES, RESULTS, SCORES, *[NOISE] * noise, *own]


def imageless_files(task: Task | None) -> set[str]:
    """Return a task's files that are known to show and name no image.

    Without the task's entry, only the files that every experiment writes are known.
    """
    outputs = task.outputs if task else ()
    safe = {name for output in outputs if not output.shows_images for name in output.files}
    unsafe = {name for output in outputs if output.shows_images for name in output.files}
    return (safe - unsafe - {RESULTS}) | {*TABLES, SCORES, NOISE}
