"""The child's side of an attempt: it works, and reports down a pipe. It has no database."""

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
    """The mean since the last message that had one."""


@dataclass(frozen=True)
class Saved:
    pass


@dataclass(frozen=True)
class Succeeded:
    result: dict[str, Any]


@dataclass(frozen=True)
class Failed:
    cause: str
    trace: str | None = None
    names_files: bool = False
    """Whether the cause is about a dataset, and so is kept only where its deletion can reach."""


@dataclass(frozen=True)
class Deferred:
    cause: str
    by_hub: bool


@dataclass(frozen=True)
class HandedBack:
    pass


Outcome = Succeeded | Failed | Deferred | HandedBack


class ProgressReporter:
    """The work's end of the pipe. It is a `Progress`."""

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
        """That is all that the supervisor ever sends."""
        return self._pipe.poll()


def run(pipe: Connection, function: str, work: object, store: Store, out: Path) -> None:
    """Call `function(work, line)`, publish what it wrote to `out`, and send the outcome."""
    # The API and inference come first for the cores, and go last when memory runs out.
    os.nice(5)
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
    if is_transient(error):
        return Deferred(describe(error), isinstance(error, HubUnreachable))
    is_expected = isinstance(error, L3Error | OSError)
    trace = None if is_expected else "".join(traceback.format_exception(error))
    return Failed(describe(error), trace, isinstance(error, InvalidDataset))
