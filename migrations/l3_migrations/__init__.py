"""The database's migrations. `l3 serve` and `l3 worker` apply them as they start."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

_LOCK = 0x6C33


class UnknownRevision(Exception):
    """The database was last used by a later release."""


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def revision_of(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def is_current(connection: Connection) -> bool:
    head = ScriptDirectory.from_config(alembic_config(connection)).get_current_head()
    return revision_of(connection) == head


def known_revisions(connection: Connection) -> set[str]:
    scripts = ScriptDirectory.from_config(alembic_config(connection))
    return {script.revision for script in scripts.walk_revisions()}


def upgrade(connection: Connection, revision: str = "head") -> None:
    """Apply the missing migrations in the caller's transaction. Concurrent calls take turns."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_LOCK)))
    known = known_revisions(connection)
    if unknown := {revision_of(connection), revision} - {None, "head", *known}:
        raise UnknownRevision(
            f"The database is at revision {unknown.pop()}, which this release does not know. "
            "Upgrade l3."
        )
    command.upgrade(alembic_config(connection), revision)
