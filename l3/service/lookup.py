"""Finding rows. Every query starts from the caller's project."""

from collections.abc import Sequence
from typing import TypeVar

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from l3.service.errors import Conflict, NotFound
from l3.service.tables import ID_PATTERN, INGEST, DatasetRow, JobRow, Owned

Row = TypeVar("Row", bound=Owned)


def visible(table: type[Row], project: str) -> Select[Row]:
    query = select(table).where(table.project_id == project)
    if table is DatasetRow:
        return query.where(DatasetRow.deleted_at.is_(None))
    if table is JobRow:
        return query.where(JobRow.kind != INGEST)
    return query


def matching(table: type[Row], project: str, **filters: object) -> Select[Row]:
    """The rows whose columns have these values. None matches anything."""
    given = {column: value for column, value in filters.items() if value is not None}
    return visible(table, project).filter_by(**given)


def find(session: Session, table: type[Row], project: str, id: str, *, lock: bool = False) -> Row:
    query = visible(table, project).where(table.id == id)
    row = None
    if ID_PATTERN.fullmatch(id):
        row = session.scalar(query.with_for_update(key_share=True) if lock else query)
    if row is None:
        collection = table.__tablename__
        raise NotFound(
            f"There is no {collection.removesuffix('s')} with the id {id!r}. "
            f"GET /v1/{collection} lists them."
        )
    return row


def ready_dataset(session: Session, project: str, id: str, *, lock: bool = False) -> DatasetRow:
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
