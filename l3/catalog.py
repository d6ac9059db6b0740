"""The catalog collects l3's tasks and those of plug-ins. It imports no torch."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from l3.core import plugins
from l3.core.plugins import Extended
from l3.core.settings import unknown
from l3.errors import InvalidSettings
from l3.tasks.causal import CAUSAL
from l3.tasks.classify import CLASSIFY, imported
from l3.tasks.disentangle import DISENTANGLE
from l3.tasks.entry import BASELINE, Cost, Method, Metric, Output, Task
from l3.tasks.regress import REGRESS
from l3.tasks.vqa import VQA

# `imported` reads the models that users bring, which only one task takes.
__all__ = ["BASELINE", "Cost", "Method", "Metric", "Output", "Task", "imported"]

T = TypeVar("T")

TASKS: dict[str, Task] = {
    "disentangle": DISENTANGLE,
    "causal": CAUSAL,
    "classify": CLASSIFY,
    "regress": REGRESS,
    "vqa": VQA,
}
DEMO_TASK = "disentangle"


def task_names() -> list[str]:
    return list(Extended(TASKS, plugins.TASKS, Task))


def find_task(task: str) -> Task:
    """Return a task, with the methods that plug-ins add to it."""
    if task not in task_names():
        raise _unknown("task", task, task_names())
    found = Extended(TASKS, plugins.TASKS, Task)[task]
    return replace(found, methods=Extended(found.methods, plugins.METHODS, Method, f"{task}."))


def find_method(task: str, method: str) -> Method:
    methods = find_task(task).methods
    if method not in methods:
        raise _unknown(f"{task} method", method, list(methods))
    return methods[method]


def working_tasks() -> dict[str, Task]:
    """Return every task with its methods, but for those of plug-ins that cannot be loaded."""
    tasks = _loaded(Extended(TASKS, plugins.TASKS, Task))
    return {n: replace(task, methods=_loaded(find_task(n).methods)) for n, task in tasks.items()}


def _unknown(kind: str, name: str, known: list[str]) -> InvalidSettings:
    return InvalidSettings(f"{unknown(kind, name, known)} If it is a plug-in's, install that.")


def _loaded(entries: Mapping[str, T]) -> dict[str, T]:
    found = {}
    for name in entries:
        with suppress(InvalidSettings):
            found[name] = entries[name]
    return found
