"""Idempotency keys: a request that is sent again makes nothing new."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from l3.service.backend import Backend
from l3.service.db.tables import JobRow
from l3.service.errors import Conflict

Mark = dict[str, str | None]
"""The columns that the new job takes."""


@dataclass(frozen=True)
class Once:
    backend: Backend
    project: str
    key: str | None

    def run(self, request: object, make: Callable[[Mark], str]) -> str:
        """The id of the job that this request made: now, or when it first came."""
        if self.key is None:
            return make({})
        digest = hashlib.sha256(ascii(request).encode()).hexdigest()
        try:
            return self._earlier(digest) or make(
                {"idempotency_key": self.key, "request_digest": digest}
            )
        except IntegrityError:
            if earlier := self._earlier(digest):  # It came twice at once.
                return earlier
            raise

    def _earlier(self, digest: str) -> str | None:
        query = select(JobRow).filter_by(project_id=self.project, idempotency_key=self.key)
        with self.backend.database.read() as session:
            job = session.scalar(query)
        if job is not None and job.request_digest != digest:
            raise Conflict(f"The Idempotency-Key {self.key!r} came with another request before.")
        return None if job is None else job.id
