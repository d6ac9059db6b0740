"""Claims jobs one at a time, and runs each attempt in a process of its own."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

from sqlalchemy.orm import Session

from l3.service.backend import Backend
from l3.service.db.tables import Base, JobRow
from l3.service.errors import STORE_RETRIES, Unavailable, describe, log_errors
from l3.service.ids import new_id
from l3.service.jobs.queue import Queue
from l3.service.jobs.specs import StepInfo
from l3.service.runner.attempt import Deferred, Failed, HandedBack, Outcome, Succeeded, outcome_of
from l3.service.runner.monitor import AttemptMonitor
from l3.service.runner.processes import Child, wait_for_engine
from l3.service.storage.store import STATE

_TICK_SECONDS = 1.0
_OUTAGE_SECONDS = 600
"""How long the supervisor keeps trying to record an outcome while the database is unavailable."""

log = logging.getLogger(__name__)


class Supervisor(ABC):
    """Runs the jobs of one queue. A subclass says what the child does and what is recorded."""

    FUNCTION: ClassVar[str]
    """The `module:function` that the child calls with the work and a `ProgressReporter`."""
    INGEST: ClassVar[bool] = False

    def __init__(self, backend: Backend, location: str = "the API") -> None:
        self.id, self._location = new_id(), location
        self.backend = backend
        self.queue = Queue(backend, ingest=self.INGEST)
        self._stopping = threading.Event()
        self._busy = threading.Lock()
        self._tick_due = threading.Event()

    @abstractmethod
    def work(self, session: Session, job: JobRow) -> object:
        """Return everything that the child needs to run a job."""

    def rows(self, session: Session, job: JobRow, result: dict[str, Any]) -> list[Base]:
        """Return the rows to add to the database for a job's result."""
        return []

    def on_tick(self) -> None:  # noqa: B027
        """Do a subclass's periodic work. This is called about once a second."""

    def after_attempt(self, job: JobRow) -> None:  # noqa: B027
        """Clean up after an attempt, however it ended."""

    def drain(self) -> bool:
        """Run jobs until none is ready. Return False if another thread is already doing so."""
        if not self._busy.acquire(blocking=False):
            return False
        try:
            with log_errors(log):
                if not self.INGEST:
                    # Wait before claiming, since no lease is renewed while a child starts.
                    wait_for_engine()
                while not self._stopping.is_set() and (job := self.queue.claim(self.id)):
                    self._attempt(job)
        finally:
            self._busy.release()
        return True

    def tick_now(self) -> None:
        self._tick_due.set()

    def stop(self) -> None:
        self._stopping.set()

    @contextmanager
    def ticking(self, wake: Callable[[], object]) -> Iterator[None]:
        """Keep reclaiming expired leases, and call `wake` when this is idle and a job is ready.

        Leaving the block puts the running job back in the queue, for any worker to resume.
        """

        def tick() -> None:
            while not self._stopping.is_set():
                self._tick_due.clear()
                with log_errors(log):
                    self.on_tick()
                    self.queue.reclaim_expired()
                    if not self._busy.locked() and self.queue.has_work():
                        wake()
                self._tick_due.wait(_TICK_SECONDS)

        threading.Thread(target=tick, name="ticker", daemon=True).start()
        try:
            yield
        finally:
            self.stop()
            with self._busy:
                pass

    def _attempt(self, job: JobRow) -> None:
        log_fields = {
            "job": job.id,
            "kind": job.kind,
            "project": job.project_id,
            "attempt": job.attempt,
        }
        log.info("Attempt began", extra=log_fields)
        outcome: Outcome | str
        try:
            dependency = self.queue.failed_dependency(job)
            outcome = (
                Failed(failure_message(dependency), names_files=True)
                if dependency
                else self._run(job)
            )
        except Exception as error:
            log.exception("The job could not be run", extra=log_fields)
            outcome = outcome_of(error)
        ending = "Crashed" if isinstance(outcome, str) else type(outcome).__name__
        details = {name: getattr(outcome, name, None) for name in ("cause", "trace")}
        if isinstance(outcome, Failed) and outcome.names_files:
            details["cause"] = "See the job's `error`."
        log.info("Attempt ended", extra=log_fields | {"outcome": ending} | details)
        try:
            self._retry_during_outage(partial(self._record, job, outcome))
        except Unavailable:
            raise  # The lease runs out, and the job is taken up again.
        except Exception as error:
            log.exception("The job's result could not be recorded", extra=log_fields)
            self.queue.fail(job, describe(error))
        with log_errors(log):
            store = self.backend.store
            store.remove(
                store.folder(job) / STATE
                if self.queue.attempt_succeeded(job)
                else store.output(job)
            )
            self.after_attempt(job)

    def _run(self, job: JobRow) -> Outcome | str:
        """Run the job in a child process. Return its outcome or, if it crashed, the cause."""
        store = self.backend.store
        with self.backend.database.read() as session:
            work = self.work(session, job)
        monitor = AttemptMonitor(
            job, self.queue, self.backend.settings, f"Began on {self._location}."
        )
        arguments = self.FUNCTION, work, store, store.output(job), self.backend.settings.niceness
        child = Child("l3.service.runner.attempt:run", *arguments, engine=not self.INGEST)
        try:
            return monitor.until_done(child, self._stopping, preemptible=not self.INGEST)
        except (EOFError, ConnectionError):
            monitor.renew()
            cause = f"The job's process {child.cause_of_death()}."
            return HandedBack() if self._stopping.is_set() else cause
        finally:
            child.close()

    def _record(self, job: JobRow, outcome: Outcome | str) -> None:
        match outcome:
            case Succeeded(result):
                with self.backend.database.read() as session:
                    rows = self.rows(session, job, result)
                self.queue.succeed(job, result, rows)
            case Failed(cause):
                self.queue.fail(job, cause)
            case Deferred(cause, by_hub):
                tries = self.backend.settings.hub_tries if by_hub else STORE_RETRIES
                self.queue.defer(job, cause, tries)
            case HandedBack():
                why = "its worker stops" if self._stopping.is_set() else "a shorter job waits"
                self.queue.release(job, f"Handed back, since {why}.")
            case str(cause):
                self.queue.crash(job, cause)

    def _retry_during_outage(self, write: Callable[[], None]) -> None:
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                return write()
            except Unavailable:
                if self._stopping.wait(_TICK_SECONDS / 2) or time.monotonic() > deadline:
                    raise


def failure_message(dependency: JobRow) -> str:
    """Return why a step did not succeed, worded for the jobs that depend on it."""
    title = StepInfo.model_validate(dependency.role).title
    if dependency.status == "cancelled":
        return f"Step {title!r} was cancelled."
    return f"Step {title!r} failed: {dependency.error}"
