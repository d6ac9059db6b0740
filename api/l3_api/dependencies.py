"""The dependencies that FastAPI injects into routes.

None of them holds a transaction, because a commit must come before the response.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Header, Query, Request
from sqlalchemy import Select
from sqlalchemy.orm import Mapped, Session

from l3.client.views import Item, Page
from l3.service.access.idempotency import Idempotency
from l3.service.backend import Backend
from l3.service.db.lookup import Row

PRINTABLE = r"^[^\x00-\x1f\x7f]*$"
Filter = Annotated[str | None, Query(pattern=PRINTABLE, max_length=200)]


async def _backend(request: Request) -> Backend:
    return request.app.state.backend


async def _project(request: Request) -> str:
    """Return the caller's project, which `GuardMiddleware` has determined."""
    return request.state.project


async def _idempotency(
    request: Request,
    idempotency_key: Annotated[str | None, Header(pattern=PRINTABLE, max_length=200)] = None,
) -> Idempotency:
    return Idempotency(request.app.state.backend, request.state.project, idempotency_key or None)


@dataclass
class _Paging:
    """The query parameters of a paged list. `after` is the `next` of the previous page."""

    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    after: Filter = None

    def page(
        self, session: Session, table: type[Row], query: Select[Row], view: Callable[[Row], Item]
    ) -> Page[Item]:
        """Return one page, oldest first. Adding or deleting rows does not shift later pages."""
        return self.page_by(session, table.id, query, view)

    def page_by(
        self, session: Session, key: Mapped[str], query: Select[Any], view: Callable[[Any], Item]
    ) -> Page[Item]:
        query = query.add_columns(key).order_by(key)
        if self.after:
            query = query.where(key > self.after)
        rows: Sequence[Any] = session.execute(query.limit(self.limit + 1)).all()
        last = rows[self.limit - 1][1] if len(rows) > self.limit else None
        return Page(items=[view(row) for row, _ in rows[: self.limit]], next=last)


BackendDep = Annotated[Backend, Depends(_backend)]
Project = Annotated[str, Depends(_project)]
Paging = Annotated[_Paging, Depends()]
IdempotencyDep = Annotated[Idempotency, Depends(_idempotency)]
