"""Runs one attempt at a job in a child process, which reports to its supervisor over a pipe.

The child has no database connection. The classes here are the messages that it sends.
"""

import os
import pkgutil
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import fmean
from typing import Any

from l3.errors import HubUnreachable, InvalidDataset, L3Error, Paused
from l3.service.errors import describe, is_transient
from l3.service.storage.store import Store

_REPORT_SECONDS = 0.2
_CURVE_POINTS = 50


@dataclass(frozen=True)
class Progressed:
    stage: str
    done: int
    total: int
    training: bool = False
    loss: float | None = None
    """The mean loss since the last message that carried one."""


@dataclass(frozen=True)
class Saved:
    """Training has saved its state, and can resume from it."""

    pass


@dataclass(frozen=True)
class Succeeded:
    result: dict[str, Any]


@dataclass(frozen=True)
class Failed:
    cause: str
    trace: str | None = None
    names_files: bool = False
    """Whether the cause may name a dataset's files. If so, it stays out of the server's log."""


@dataclass(frozen=True)
class Deferred:
    """The store or the model hub is unavailable, so the job should be retried later."""

    cause: str
    by_hub: bool


@dataclass(frozen=True)
class HandedBack:
    """The job stopped before its end, and goes back to the queue."""

    pass


Outcome = Succeeded | Failed | Deferred | HandedBack


class ProgressReporter:
    """A `Progress` callback that sends progress and losses to the supervisor."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._stage, self._time = pipe, "", 0.0
        self._losses: list[float] = []

    def __call__(self, stage: str, done: int, total: int) -> None:
        loss, training = None, bool(self._losses) and done < total
        if self._losses and (done == total or len(self._losses) * _CURVE_POINTS >= total):
            loss, self._losses = fmean(self._losses), []
        due = time.monotonic() - self._time > _REPORT_SECONDS
        if due or stage != self._stage or done == total or loss is not None:
            self._stage, self._time = stage, time.monotonic()
            self._pipe.send(Progressed(stage, int(done), int(total), training, loss))

    def loss(self, value: float) -> None:
        self._losses.append(value)

    def saved(self) -> None:
        self._pipe.send(Saved())

    def should_pause(self) -> bool:
        """Say whether the supervisor has asked for a pause, the only message that it ever sends."""
        return self._pipe.poll()


def run(
    pipe: Connection, function: str, work: object, store: Store, out: Path, niceness: int
) -> None:
    """Call `function(work, reporter)`, publish what it wrote to `out`, and send the outcome."""
    # Jobs yield the CPU to the API and inference, and are killed first when memory runs out.
    os.nice(niceness)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("800")
    outcome: Outcome
    try:
        out.mkdir(parents=True, exist_ok=True)
        outcome = Succeeded(
            pkgutil.resolve_name(function)(work, reporter := ProgressReporter(pipe))
        )
        store.publish(out, reporter)
    except Paused:
        outcome = HandedBack()
    except Exception as error:
        outcome = outcome_of(error)
    pipe.send(outcome)


def outcome_of(error: Exception) -> Deferred | Failed:
    """Turn an error into a deferral if it is transient, or else into a failure."""
    if is_transient(error):
        return Deferred(describe(error), isinstance(error, HubUnreachable))
    is_expected = isinstance(error, L3Error | OSError)
    trace = None if is_expected else "".join(traceback.format_exception(error))
    return Failed(describe(error), trace, isinstance(error, InvalidDataset))
