"""Idempotency keys let a client repeat a request without creating a second job."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from l3.service.backend import Backend
from l3.service.db.tables import JobRow
from l3.service.errors import Conflict

IdempotencyColumns = dict[str, str | None]
"""The key and the request's digest, as columns of the new job. It is empty if there is no key."""


@dataclass(frozen=True)
class Idempotency:
    """One request's `Idempotency-Key`, with the project in which it must be unique."""

    backend: Backend
    project: str
    key: str | None

    def run(self, request: object, create_job: Callable[[IdempotencyColumns], str]) -> str:
        """Call `create_job` unless this key has been used before, and return the job's id.

        The `repr` of `request` is hashed and stored, to detect a key that is reused for another
        request.
        """
        if self.key is None:
            return create_job({})
        digest = hashlib.sha256(ascii(request).encode()).hexdigest()
        try:
            return self._existing_job(digest) or create_job(
                {"idempotency_key": self.key, "request_digest": digest}
            )
        except IntegrityError:
            if existing := self._existing_job(digest):  # Two copies of the request raced.
                return existing
            raise

    def _existing_job(self, digest: str) -> str | None:
        query = select(JobRow).filter_by(project_id=self.project, idempotency_key=self.key)
        with self.backend.database.read() as session:
            job = session.scalar(query)
        if job is not None and job.request_digest != digest:
            raise Conflict(
                f"The Idempotency-Key {self.key!r} was already used for another request. "
                "Send a new key."
            )
        return None if job is None else job.id
