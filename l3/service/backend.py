"""One process's handles on the database, the store and the broker."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from l3.service.broker import Broker
from l3.service.database import Database
from l3.service.errors import Misconfigured
from l3.service.settings import ServiceSettings
from l3.service.store import Store
from l3_migrations import UnknownRevision, upgrade


@dataclass(frozen=True)
class Backend:
    settings: ServiceSettings
    database: Database
    store: Store
    broker: Broker


@contextmanager
def connect(
    settings: ServiceSettings, *, worker_here: bool = True, revision: str = "head"
) -> Iterator[Backend]:
    """Open the backend, with its database brought up to this release."""
    settings.store_folder.mkdir(parents=True, exist_ok=True)
    database = Database(settings)
    try:
        try:
            with database.write() as session:
                upgrade(session.connection(), revision)
        except UnknownRevision as error:
            raise Misconfigured(str(error)) from None
        broker = Broker(settings.broker_url, worker_here=worker_here)
        yield Backend(settings, database, Store(settings), broker)
    finally:
        database.close()
