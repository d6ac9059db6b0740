"""These routes manage aliases, which are movable names for checkpoints."""

from typing import Annotated

from fastapi import APIRouter, Path
from sqlalchemy import select

from l3.client.views import AliasView, Page
from l3.errors import InvalidSettings
from l3.service.db import lookup, tables
from l3.service.db.tables import AliasRow, utc_now
from l3.service.errors import NotFound
from l3.service.ids import ID_PATTERN
from l3.service.jobs.specs import Spec
from l3_api.dependencies import BackendDep, Paging, Project

router = APIRouter(prefix="/v1/aliases", tags=["aliases"])

Name = Annotated[str, Path(pattern=f"^{lookup.ALIAS_PATTERN.pattern}$")]


class Pointer(Spec):
    checkpoint: str


@router.put("/{name}")
def set_alias(name: Name, pointer: Pointer, backend: BackendDep, project: Project) -> AliasView:
    """Create an alias for a checkpoint, or point an existing alias at another one.

    A job that is already submitted keeps the checkpoint that the alias named then.
    """
    if ID_PATTERN.fullmatch(name):
        raise InvalidSettings(f"{name!r} could be an id. Give the alias another name.")
    with backend.database.write() as session:
        # Locking the project makes two requests that create the same alias take turns.
        session.get_one(tables.Project, project, with_for_update={"key_share": True})
        id = lookup.checkpoint(session, project, pointer.checkpoint).id
        row = AliasRow(project_id=project, name=name, checkpoint_id=id, updated_at=utc_now())
        return _view(session.merge(row))


@router.get("")
def list_aliases(backend: BackendDep, project: Project, paging: Paging) -> Page[AliasView]:
    """List the project's aliases, in order of name."""
    with backend.database.read() as session:
        query = select(AliasRow).filter_by(project_id=project)
        return paging.page_by(session, AliasRow.name, query, _view)


@router.delete("/{name}", status_code=204)
def delete_alias(name: Name, backend: BackendDep, project: Project) -> None:
    """Delete an alias. Its checkpoint stays."""
    with backend.database.write() as session:
        if (row := session.get(AliasRow, (project, name), with_for_update=True)) is None:
            raise NotFound(f"There is no alias {name!r}. GET /v1/aliases lists them.")
        session.delete(row)


def _view(row: AliasRow) -> AliasView:
    return AliasView(name=row.name, checkpoint=row.checkpoint_id, updated_at=row.updated_at)
