"""The job queue. Its rows are the only truth, and every write of an attempt is fenced."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, exists, func, literal, select, update
from sqlalchemy.orm import Session, aliased

from l3.service.backend import Backend
from l3.service.tables import INGEST, JobRow, Owned, UtcDateTime, job_needs, utc_now
from l3.service.views import UNFINISHED


class Queue:
    """One lane of it. Datasets come in through their own, so that no upload waits for a GPU.

    A `JobRow` given to these methods is the one that `claim` returned: it stands for that
    attempt. A method that returns False found the attempt no longer current, and wrote nothing.
    """

    def __init__(self, backend: Backend, *, ingest: bool = False) -> None:
        self._backend = backend
        self._database = backend.database
        self._lane = JobRow.kind == INGEST if ingest else JobRow.kind != INGEST

    def has_work(self) -> bool:
        with self._database.read() as session:
            return session.scalar(self._next()) is not None

    def claim(self) -> JobRow | None:
        """Take the oldest job that waits for no other, under a lease."""
        locked = self._next().with_for_update(skip_locked=True, key_share=True, of=JobRow)
        with self._database.write() as session:
            job = session.scalar(
                update(JobRow)
                .where(JobRow.id == locked.correlate(None).scalar_subquery())
                .where(JobRow.status == "queued")
                .values(
                    status="running",
                    attempt=JobRow.attempt + 1,
                    lease_until=self._lease(),
                    progress=None,
                    started_at=_first_start(),
                )
                .returning(JobRow)
            )
        if job is not None and job.parent_id is not None:
            # Apart from the claim: holding both rows could deadlock with a cancellation.
            with self._database.write() as session:
                parent = update(JobRow).where(JobRow.id == job.parent_id)
                session.execute(parent.values(started_at=_first_start()))
        return job

    def unmet_need(self, job: JobRow) -> JobRow | None:
        """The first job that this one waited for in vain."""
        with self._database.read() as session:
            return session.scalar(
                select(JobRow)
                .join(job_needs, job_needs.c.needs_id == JobRow.id)
                .where(job_needs.c.job_id == job.id, JobRow.status != "succeeded")
                .order_by(JobRow.id)
                .limit(1)
            )

    def renew(self, job: JobRow, progress: dict[str, Any] | None) -> bool:
        with self._database.write() as session:
            return _fenced(session, job, lease_until=self._lease(), progress=progress)

    def succeed(self, job: JobRow, result: dict[str, Any], rows: Sequence[Owned] = ()) -> bool:
        """Record the job's end and all that it made, in one transaction."""
        with self._database.write() as session:
            if not _fenced(session, job, **_ended("succeeded"), result=result):
                return False
            session.add_all(rows)
        self._backend.store.upload(job).unlink(missing_ok=True)
        return True

    def fail(self, job: JobRow, cause: str) -> bool:
        with self._database.write() as session:
            failed = _fenced(session, job, **_ended("failed"), error=cause)
        if failed:
            self._backend.store.discard(job)
        return failed

    def release(self, job: JobRow) -> bool:
        """Give a job back, through no fault of its own."""
        with self._database.write() as session:
            return _fenced(session, job, status="queued", lease_until=None)

    def crash(self, job: JobRow, cause: str, *conditions: ColumnElement[bool]) -> bool:
        """Queue the job again, unless it has now crashed too often."""
        crashes = job.crashes + 1
        values: dict[str, Any] = {"status": "queued", "lease_until": None}
        if last := crashes >= self._backend.settings.max_crashes:
            values = {**_ended("failed"), "error": f"{cause} Gave up after attempt {job.attempt}."}
        with self._database.write() as session:
            counted = _fenced(session, job, *conditions, crashes=crashes, **values)
        if counted and last:
            self._backend.store.discard(job)
        elif counted:
            self._backend.store.discard_attempt(job)
        return counted

    def reclaim_expired(self) -> None:
        """Take back the jobs of workers that stopped renewing their leases."""
        expired = JobRow.lease_until < self._database.clock
        with self._database.read() as session:
            query = select(JobRow).where(self._lane, JobRow.status == "running", expired)
            jobs = session.scalars(query).all()
        for job in jobs:
            self.crash(job, "The job's worker stopped answering.", expired)

    def _next(self) -> Select[str]:
        need = aliased(JobRow)
        waits = exists().where(
            job_needs.c.job_id == JobRow.id,
            job_needs.c.needs_id == need.id,
            need.status.in_(UNFINISHED),
        )
        ready = select(JobRow.id).where(self._lane, JobRow.status == "queued", ~waits)
        return ready.order_by(JobRow.id).limit(1)

    def _lease(self) -> ColumnElement[float]:
        return self._database.clock + self._backend.settings.lease_seconds


def _fenced(session: Session, job: JobRow, *conditions: ColumnElement[bool], **values: Any) -> bool:
    current = (JobRow.id == job.id, JobRow.attempt == job.attempt, JobRow.status == "running")
    change = update(JobRow).where(*current, *conditions).values(values).returning(JobRow.id)
    return session.scalar(change, execution_options={"synchronize_session": False}) is not None


def _ended(status: str) -> dict[str, Any]:
    return {"status": status, "finished_at": utc_now(), "lease_until": None}


def _first_start() -> ColumnElement[Any]:
    return func.coalesce(JobRow.started_at, literal(utc_now(), UtcDateTime))
