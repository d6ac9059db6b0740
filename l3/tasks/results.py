"""A task's tables and pictures are made from these results: see `l3.tasks.entry.Output`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from torch import Tensor

from l3.data.dataset import Dataset
from l3.data.labels import Labels
from l3.tasks.base import TaskModule
from l3.tasks.checkpoint import Checkpoint
from l3.workspace import Workspace

SHOWN = 5


@dataclass(frozen=True)
class Scored:
    """These are the images behind one checkpoint's scores."""

    task: TaskModule
    outputs: Tensor
    """These are as `TaskModule.condense` leaves them."""
    labels: Labels


@dataclass(frozen=True)
class Experiment:
    """This is an experiment's first direction and seed. Checkpoints go by their method's name."""

    source: Dataset
    target: Dataset
    trained: Mapping[str, Checkpoint]
    final: Mapping[str, Checkpoint]
    """These are adapted, where their method adapts."""
    with_decoders: Callable[[], Mapping[str, tuple[Checkpoint, Checkpoint]]]
    """This gives the trained and final checkpoints, with decoders that are learnt for drawing."""
    workspace: Workspace


def shown_rows(dataset: Dataset) -> list[int]:
    """Return the few images that pictures show, which are held-out ones if it has any."""
    everything = range(len(dataset))
    return (dataset.by_content(everything, held_out=True) or dataset.by_content(everything))[:SHOWN]
