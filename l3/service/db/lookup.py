"""Finds rows for a caller. Queries for a project's rows never return another project's."""

import re
from collections.abc import Sequence
from typing import TypeVar

from sqlalchemy import ColumnElement, Select, or_, select
from sqlalchemy.orm import Session

from l3.service.db.database import Database
from l3.service.db.tables import (
    HEARTBEAT_SECONDS,
    INGEST,
    AliasRow,
    CheckpointRow,
    DatasetRow,
    JobRow,
    Owned,
    UploadRow,
    WorkerRow,
)
from l3.service.errors import Conflict, NotFound
from l3.service.ids import ID_PATTERN

Row = TypeVar("Row", bound=Owned)
ALIAS_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


def visible(table: type[Row], project: str) -> Select[Row]:
    """Return a query for a project's rows, without deleted datasets and internal ingest jobs."""
    query = select(table).where(table.project_id == project)
    if table is DatasetRow:
        return query.where(DatasetRow.deleted_at.is_(None))
    if table is JobRow:
        return query.where(JobRow.kind != INGEST)
    return query


def matching(table: type[Row], project: str, **filters: object) -> Select[Row]:
    """Return a query for the visible rows that have these values. A filter of None is ignored."""
    given = {column: value for column, value in filters.items() if value is not None}
    return visible(table, project).filter_by(**given)


def find(session: Session, table: type[Row], project: str, id: str, *, lock: bool = False) -> Row:
    """Return a project's row by its id, or raise `NotFound`."""
    query = visible(table, project).where(table.id == id)
    row = None
    if ID_PATTERN.fullmatch(id):
        row = session.scalar(query.with_for_update(key_share=True) if lock else query)
    if row is None:
        collection = table.__tablename__
        raise NotFound(
            f"There is no {collection.removesuffix('s')} with the id {id!r}. "
            + ("Begin another." if table is UploadRow else f"GET /v1/{collection} lists them.")
        )
    return row


def checkpoint(session: Session, project: str, id_or_alias: str) -> CheckpointRow:
    alias = None
    if ALIAS_PATTERN.fullmatch(id_or_alias):
        alias = session.get(AliasRow, (project, id_or_alias))
    return find(session, CheckpointRow, project, alias.checkpoint_id if alias else id_or_alias)


def job_and_steps(job: str) -> ColumnElement[bool]:
    """Return a condition that matches a job and its steps."""
    return or_(JobRow.id == job, JobRow.parent_id == job)


def live_workers(database: Database) -> Select[WorkerRow]:
    """Return a query for the workers that have sent a heartbeat recently."""
    return select(WorkerRow).where(WorkerRow.seen > database.clock - 4 * HEARTBEAT_SECONDS)


def ready_dataset(session: Session, project: str, id: str, *, lock: bool = False) -> DatasetRow:
    """Return a dataset's row, or raise `Conflict` if its import has not succeeded."""
    row = find(session, DatasetRow, project, id, lock=lock)
    if row.status == "importing":
        raise Conflict(f"Dataset {row.name!r} is still importing. Wait until it is ready.")
    if row.status == "failed":
        raise Conflict(f"Dataset {row.name!r} failed to import: {row.job.error}")
    return row


def steps_of(session: Session, job: JobRow) -> Sequence[JobRow]:
    return session.scalars(
        select(JobRow).where(JobRow.parent_id == job.id).order_by(JobRow.id)
    ).all()
