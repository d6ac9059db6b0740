"""Idempotency keys: a request that is sent again makes nothing new."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from l3.service.backend import Backend
from l3.service.db.tables import JobRow
from l3.service.errors import Conflict

IdempotencyColumns = dict[str, str | None]
"""The columns that the new job takes."""


@dataclass(frozen=True)
class Idempotency:
    backend: Backend
    project: str
    key: str | None

    def run(self, request: object, create_job: Callable[[IdempotencyColumns], str]) -> str:
        """The id of the job that this request made: now, or when it first came."""
        if self.key is None:
            return create_job({})
        digest = hashlib.sha256(ascii(request).encode()).hexdigest()
        try:
            return self._existing_job(digest) or create_job(
                {"idempotency_key": self.key, "request_digest": digest}
            )
        except IntegrityError:
            if existing := self._existing_job(digest):  # It came twice at once.
                return existing
            raise

    def _existing_job(self, digest: str) -> str | None:
        query = select(JobRow).filter_by(project_id=self.project, idempotency_key=self.key)
        with self.backend.database.read() as session:
            job = session.scalar(query)
        if job is not None and job.request_digest != digest:
            raise Conflict(f"The Idempotency-Key {self.key!r} came with another request before.")
        return None if job is None else job.id
