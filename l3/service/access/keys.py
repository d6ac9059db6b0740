"""Manages API keys. Each gives access to one project, and only its hash is stored."""

import hashlib
import re
import secrets
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from l3.errors import InvalidSettings
from l3.service.backend import Backend
from l3.service.db.tables import KeyRow, Project, utc_now
from l3.service.errors import NotFound

# A project's name is also a folder's name, and some file systems ignore case.
_PROJECT = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")


def check_project_name(project: str) -> None:
    if not _PROJECT.fullmatch(project):
        raise InvalidSettings(
            f"{project!r} is not a valid project name. Use up to 63 lower-case letters, digits, - "
            "and _, and start with a letter or a digit."
        )


def create(backend: Backend, project: str, name: str) -> tuple[KeyRow, str]:
    """Create a key, and its project if that is new. Return the row and the key itself.

    The key cannot be recovered later.
    """
    check_project_name(project)
    key = f"l3_{secrets.token_urlsafe(32)}"
    with backend.database.write() as session:
        session.merge(Project(id=project))
        session.flush()
        session.add(row := KeyRow(project_id=project, name=name, digest=_digest(key)))
    return row, key


def list_all(backend: Backend) -> Sequence[KeyRow]:
    with backend.database.read() as session:
        return session.scalars(select(KeyRow).order_by(KeyRow.id)).all()


def revoke(backend: Backend, id_or_key: str) -> None:
    with backend.database.write() as session:
        if not (row := session.get(KeyRow, id_or_key) or find(session, id_or_key)):
            raise NotFound("There is no such key. `l3 keys list` shows their ids.")
        row.revoked_at = row.revoked_at or utc_now()


def find(session: Session, key: str) -> KeyRow | None:
    """Return the row of a key, unless the key is unknown or revoked."""
    return session.scalar(select(KeyRow).filter_by(digest=_digest(key), revoked_at=None))


def any_exist(session: Session) -> bool:
    """Say whether a key was ever created.

    Revoked keys count, so that revoking the last key does not turn authentication off.
    """
    return session.scalar(select(KeyRow.id).limit(1)) is not None


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
