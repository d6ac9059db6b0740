"""Follows a running attempt from the supervisor's side."""

import logging
import threading
import time
from contextlib import suppress
from typing import Any

from l3.service.db.tables import JobRow
from l3.service.errors import Unavailable
from l3.service.jobs.queue import Queue
from l3.service.runner.attempt import Failed, HandedBack, Outcome, Progressed, Saved
from l3.service.runner.processes import Child
from l3.service.settings import ServiceSettings

RENEW_SECONDS = 0.5
"""The interval at which the lease is renewed, progress is stored and a cancellation is noticed."""
PREEMPT_CHECK_SECONDS = 2.0
"""How long a shorter job waits before this one is paused. An idle worker would take it sooner."""
SAVING_SECONDS = 20
"""How long a worker that is told to stop gives training to save its state."""

log = logging.getLogger(__name__)


class AttemptMonitor:
    """Reads a child's messages, renews its job's lease, and asks it to pause when needed."""

    def __init__(
        self, job: JobRow, queue: Queue, settings: ServiceSettings, first_log_line: str
    ) -> None:
        self._job, self._queue, self._settings = job, queue, settings
        self._log_lines, self._stages = [first_log_line], set[str]()
        self._progress: dict[str, Any] | None = None
        self._losses: dict[str, list[tuple[int, float]]] = {}
        self._last_message = self._last_renewal = self._last_preempt_check = time.monotonic()
        self._preempt_wanted = self._has_saved = self._is_training = False

    def until_done(self, child: Child, stopping: threading.Event, preemptible: bool) -> Outcome:
        """Wait for the attempt's outcome. With `preemptible`, a long job pauses for short ones."""
        stop_by, pausing = None, False
        while self._renew_if_due():
            now = time.monotonic()
            if stopping.is_set():
                stop_by = stop_by or now + SAVING_SECONDS * self._is_training
                if now >= stop_by:
                    break
            if not pausing and (stopping.is_set() or (preemptible and self._should_preempt())):
                pausing = True
                log.info("Asking the job to pause", extra={"job": self._job.id})
                with suppress(ConnectionError):  # Its last message may still be in the pipe.
                    child.pipe.send("pause")
            if child.pipe.poll(RENEW_SECONDS / 4):
                if outcome := self._handle(child.pipe.recv()):
                    self.renew()
                    return outcome
            elif time.monotonic() - self._last_message > self._settings.stall_seconds:
                return Failed(
                    f"The job made no progress for {self._settings.stall_seconds:g} seconds, and "
                    "was stopped. If a step needs longer, raise L3_STALL_SECONDS."
                )
        return HandedBack()

    def renew(self) -> bool:
        """Renew the lease and store progress. Return False if the job was cancelled or taken."""
        now, values = time.monotonic(), {"progress": self._progress}
        try:
            reset_counters = {"crashes": 0, "deferrals": 0} if self._has_saved else {}
            current = self._queue.renew(
                self._job, now - self._last_renewal, self._log_lines, **values, **reset_counters
            )
            self._log_lines = []
        except Unavailable as error:
            # Work continues through an outage. A later write shows if the job was reclaimed.
            log.warning("%s", error)
            current = True
        self._last_renewal = time.monotonic()
        return current

    def _renew_if_due(self) -> bool:
        return time.monotonic() - self._last_renewal < RENEW_SECONDS or self.renew()

    def _handle(self, message: Outcome | Progressed | Saved) -> Outcome | None:
        self._last_message = time.monotonic()
        if isinstance(message, Saved):
            self._has_saved, self._job.crashes, self._job.deferrals = True, 0, 0
        elif isinstance(message, Progressed):
            stage, self._is_training = message.stage, message.training
            if stage not in self._stages:
                self._stages.add(stage)
                self._log_lines.append(f"{stage}: from {message.done} of {message.total}.")
            if message.loss is not None:
                earlier = [
                    point for point in self._losses.get(stage, []) if point[0] < message.done
                ]
                self._losses[stage] = [*earlier, (message.done, float(f"{message.loss:.5g}"))]
            self._progress = {"stage": stage, "done": message.done, "total": message.total}
            self._progress["losses"] = self._losses
        else:
            return message
        return None

    def _should_preempt(self) -> bool:
        """Say whether two checks in a row found that this job should pause for another."""
        if time.monotonic() - self._last_preempt_check < PREEMPT_CHECK_SECONDS:
            return False
        was, self._preempt_wanted, self._last_preempt_check = (
            self._preempt_wanted,
            False,
            time.monotonic(),
        )
        with suppress(Unavailable):
            self._preempt_wanted = self._queue.should_preempt(self._job)
        return was and self._preempt_wanted
