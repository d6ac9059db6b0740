"""Opens one process's connections to the database, the file store and the message broker."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import select

from l3.core.permissions import close_own, make_private
from l3.service.db.database import Database
from l3.service.db.tables import Project
from l3.service.errors import Misconfigured
from l3.service.jobs.broker import Broker
from l3.service.settings import ServiceSettings
from l3.service.storage.store import Store
from l3_migrations import UnknownRevision, is_current, upgrade


@dataclass(frozen=True)
class Backend:
    """The settings and connections that every part of the service works with."""

    settings: ServiceSettings
    database: Database
    store: Store
    broker: Broker


@contextmanager
def connect(
    settings: ServiceSettings, *, worker_here: bool = True, revision: str | None = "head"
) -> Iterator[Backend]:
    """Open the backend, and migrate its database to `revision`.

    With `revision=None` nothing is migrated, and the database must already be up to date.
    `worker_here` says whether this process runs a worker.
    """
    settings.secure_home()
    close_own(settings.store_folder, ("projects", "students", "cache"), ("projects",))
    database = Database(settings)
    try:
        try:
            with database.write() as session:
                if revision is not None:
                    upgrade(session.connection(), revision)
                elif not is_current(session.connection()):
                    raise Misconfigured(
                        "The database is empty, or of another release. Check L3_HOME and "
                        "L3_DATABASE_URL, and use the release that the service runs."
                    )
                for project in session.scalars(select(Project.id)):
                    make_private(settings.cache_of(project))
        except UnknownRevision as error:
            raise Misconfigured(str(error)) from None
        broker = Broker(settings.broker_url, worker_here=worker_here)
        yield Backend(settings, database, Store(settings), broker)
    finally:
        database.close()
