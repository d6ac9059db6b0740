"""Claims jobs one at a time, and watches each attempt in a process of its own."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, ClassVar

from sqlalchemy.orm import Session

from l3.service.attempt import Failed, Progressed, Succeeded
from l3.service.backend import Backend
from l3.service.errors import Unavailable, describe
from l3.service.processes import Child, wait_for_engine
from l3.service.queue import Queue
from l3.service.specs import Role
from l3.service.tables import JobRow, Owned

_TICK_SECONDS = 1.0
_RENEW_SECONDS = 0.5
"""Progress is written, and a cancellation noticed, this often."""

log = logging.getLogger(__name__)


class Supervisor(ABC):
    FUNCTION: ClassVar[str]
    """`module:function` that the child calls with the work and a `Progress`."""
    INGEST: ClassVar[bool] = False

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.queue = Queue(backend, ingest=self.INGEST)
        self._stopping = threading.Event()
        self._busy = threading.Lock()
        self._tick_due = threading.Event()

    @abstractmethod
    def work(self, session: Session, job: JobRow) -> object:
        """All that the child needs for a job."""

    def rows(self, session: Session, job: JobRow, result: dict[str, Any]) -> list[Owned]:
        """The rows that a job's result adds."""
        return []

    def drain(self) -> None:
        """Run jobs until none is ready."""
        with self._busy, _surviving():
            if not self.INGEST:
                wait_for_engine()  # Before any claim: no lease is renewed while a child starts.
            while not self._stopping.is_set() and (job := self.queue.claim()):
                self._attempt(job)

    def tick_now(self) -> None:
        self._tick_due.set()

    @contextmanager
    def ticking(self, wake: Callable[[], None]) -> Iterator[None]:
        """Keep reclaiming lapsed jobs, and call `wake` whenever this is idle and one is ready.

        Leaving the block gives the running job back, for any worker to take up.
        """

        def tick() -> None:
            while not self._stopping.is_set():
                self._tick_due.clear()
                with _surviving():
                    self.queue.reclaim_expired()
                    if not self._busy.locked() and self.queue.has_work():
                        wake()
                self._tick_due.wait(_TICK_SECONDS)

        threading.Thread(target=tick, name="ticker", daemon=True).start()
        try:
            yield
        finally:
            self._stopping.set()
            with self._busy:
                pass

    def _attempt(self, job: JobRow) -> None:
        log.info("Job %s (%s): attempt %d", job.id, job.kind, job.attempt)
        if need := self.queue.unmet_need(job):
            self.queue.fail(job, cause_from(need))
            return
        try:
            self._run(job)
        except Unavailable:
            raise  # The lease runs out, and the job is taken up again.
        except Exception as error:
            log.exception("Job %s could not be run", job.id)
            self.queue.fail(job, describe(error))

    def _run(self, job: JobRow) -> None:
        with self.backend.database.read() as session:
            work = self.work(session, job)
        self.backend.store.output(job).mkdir(parents=True, exist_ok=True)
        child = Child("l3.service.attempt:run", self.FUNCTION, work, engine=not self.INGEST)
        try:
            outcome = self._watch(job, child)
        except (EOFError, ConnectionError):
            outcome = None
            if not self._stopping.is_set():
                self.queue.crash(job, f"The job's process {child.cause_of_death()}.")
        finally:
            child.kill()
            child.pipe.close()
        match outcome:
            case Succeeded(result):
                with self.backend.database.read() as session:
                    rows = self.rows(session, job, result)
                if self.queue.succeed(job, result, rows):
                    log.info("Job %s succeeded", job.id)
                    return
            case Failed(cause):
                log.info("Job %s failed: %s", job.id, cause)
                self.queue.fail(job, cause)
            case None:
                self.queue.release(job)
        self.backend.store.discard_attempt(job)

    def _watch(self, job: JobRow, child: Child) -> Succeeded | Failed | None:
        """The attempt's outcome; None if it was cancelled or taken over, or the worker stops."""
        stall_seconds = self.backend.settings.stall_seconds
        progress = None
        heard = time.monotonic()
        renewed = 0.0
        while not self._stopping.is_set():
            if child.pipe.poll(_RENEW_SECONDS / 2):
                message = child.pipe.recv()
                if not isinstance(message, Progressed):
                    self._renew(job, progress)
                    return message
                progress, heard = asdict(message), time.monotonic()
            elif time.monotonic() - heard > stall_seconds:
                return Failed(
                    f"The job made no progress for {stall_seconds:g} seconds, and was stopped. "
                    "If a step needs longer, raise L3_STALL_SECONDS."
                )
            if time.monotonic() - renewed > _RENEW_SECONDS:
                if not self._renew(job, progress):
                    break
                renewed = time.monotonic()
        return None

    def _renew(self, job: JobRow, progress: dict[str, Any] | None) -> bool:
        try:
            return self.queue.renew(job, progress)
        except Unavailable as error:
            # Work goes on through an outage. If the job changed hands, the fence tells us later.
            log.warning("%s", error)
            return True


@contextmanager
def _surviving() -> Iterator[None]:
    """Whatever goes wrong, the next tick must still come."""
    try:
        yield
    except Unavailable as error:
        log.warning("%s", error)
    except Exception:
        log.exception("The queue could not be served")


def cause_from(need: JobRow) -> str:
    """Why a step did not succeed, as the jobs that wait for it report it."""
    title = Role.model_validate(need.role).title
    if need.status == "cancelled":
        return f"Step {title!r} was cancelled."
    return f"Step {title!r} failed: {need.error}"
