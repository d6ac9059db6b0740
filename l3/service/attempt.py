"""The child's side of an attempt: it works, and reports down a pipe. It has no database."""

import pkgutil
import time
import traceback
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from l3.errors import L3Error
from l3.service.errors import describe

_REPORT_SECONDS = 0.2


@dataclass(frozen=True)
class Progressed:
    stage: str
    done: int
    total: int


@dataclass(frozen=True)
class Succeeded:
    result: dict[str, Any]


@dataclass(frozen=True)
class Failed:
    cause: str


def run(pipe: Connection, function: str, work: object) -> None:
    """Call `function(work, progress)`, and send its result or the cause of its failure."""
    last_stage, last_time = "", 0.0

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal last_stage, last_time
        if stage != last_stage or done == total or time.monotonic() - last_time > _REPORT_SECONDS:
            last_stage, last_time = stage, time.monotonic()
            pipe.send(Progressed(stage, int(done), int(total)))

    try:
        pipe.send(Succeeded(pkgutil.resolve_name(function)(work, progress)))
    except Exception as error:
        if not isinstance(error, L3Error | OSError):
            traceback.print_exc()
        pipe.send(Failed(describe(error)))
