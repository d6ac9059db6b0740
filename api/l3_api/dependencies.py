"""What routes are handed. None holds a transaction: a commit must come before the response."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Request
from sqlalchemy import Select
from sqlalchemy.orm import Session

from l3.service.backend import Backend
from l3.service.lookup import Row
from l3.service.settings import DEFAULT_PROJECT
from l3.service.views import Item, Page

PRINTABLE = r"^[^\x00-\x1f\x7f]*$"
Filter = Annotated[str | None, Query(pattern=PRINTABLE, max_length=200)]


async def _backend(request: Request) -> Backend:
    return request.app.state.backend


async def _project() -> str:
    return DEFAULT_PROJECT


@dataclass
class _Paging:
    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    after: Filter = None

    def page(
        self, session: Session, table: type[Row], query: Select[Row], view: Callable[[Row], Item]
    ) -> Page[Item]:
        """Oldest first. Rows that come or go meanwhile shift nothing."""
        query = query.where(table.id > (self.after or "")).order_by(table.id)
        rows = session.scalars(query.limit(self.limit + 1)).all()
        last = rows[self.limit - 1].id if len(rows) > self.limit else None
        return Page(items=[view(row) for row in rows[: self.limit]], next=last)


TheBackend = Annotated[Backend, Depends(_backend)]
Project = Annotated[str, Depends(_project)]
Paging = Annotated[_Paging, Depends()]
