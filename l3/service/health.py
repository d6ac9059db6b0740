"""Check the database, the store and the broker for `l3 doctor`, and change nothing in them.

Any caller of the API may read these findings, so they name no host, user or path.
"""

import os
import shutil
import sqlite3
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from l3.core.diagnosis import CheckResult, Status, found
from l3.errors import L3Error
from l3.service.db.database import Database, sqlite_file
from l3.service.errors import Unavailable
from l3.service.jobs.broker import Broker
from l3.service.settings import MEMORY_BROKER, ServiceSettings
from l3.service.storage.store import Store
from l3_migrations import is_current, known_revisions, revision_of

_Result = tuple[Status, str, str]
"""A status, what was found, and what to do about it."""

LITTLE_SPACE = 2**30
_DATABASE_FAULTS = {
    "authentication": "It refuses the user or the password",
    "no password": "It asks for a password",
    "does not exist": "It has no such database or user",
    "resolve": "Its host name is unknown",
    "refused": "Nothing listens at its address",
    "timeout": "It does not answer",
    "locked": "Another program holds its lock",
    "not a database": "Its file is not a database",
    "malformed": "Its file is damaged",
}
"""A driver's message can quote parts of the URL, so only its kind is reported."""


def check_part(part: str, settings: ServiceSettings) -> CheckResult:
    """Return the finding on one of `PARTS`."""
    try:
        return found(part, *PARTS[part](settings))
    except L3Error as error:
        advice = f"Check L3_{part.upper()}_URL, and that what it names is running."
        return found(part, "broken", str(error), advice if isinstance(error, Unavailable) else "")


def _database(settings: ServiceSettings) -> _Result:
    file = sqlite_file(settings)
    if file and not _can_write(file):
        advice = "Check L3_HOME or L3_DATABASE_URL, and the folder's permissions."
        return "broken", "SQLite's file cannot be written to.", advice
    if file and not file.exists():
        return "ok", "SQLite's file will be created when the service first starts.", ""
    try:
        return _sqlite_schema(file) if file else _postgres_schema(settings)
    except (DBAPIError, Unavailable) as error:
        causes = (text for sign, text in _DATABASE_FAULTS.items() if sign in str(error))
        advice = "Check L3_DATABASE_URL, and that the database is running."
        advice = "Check L3_HOME or L3_DATABASE_URL, or restore a backup." if file else advice
        return "broken", f"{next(causes, 'It cannot be used')}.", advice


def _sqlite_schema(file: Path) -> _Result:
    def read_only() -> sqlite3.Connection:
        return sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)

    with create_engine("sqlite://", creator=read_only, poolclass=NullPool).connect() as connection:
        return _schema("SQLite", connection)


def _postgres_schema(settings: ServiceSettings) -> _Result:
    database = Database(settings)
    try:
        with database.read() as session:
            return _schema("PostgreSQL", session.connection())
    finally:
        database.close()


def _schema(kind: str, connection: Connection) -> _Result:
    if is_current(connection):
        return "ok", f"{kind} answers, and its schema is up to date.", ""
    if (revision := revision_of(connection)) is None:
        return "ok", f"{kind} answers. The service will create its tables when it starts.", ""
    if revision in known_revisions(connection):
        advice = "Back it up with that release, and then run `l3 migrate`."
        return "warning", f"{kind} has the schema of an earlier release.", advice
    return "broken", f"{kind} has the schema of a later release.", "Upgrade l3."


def _store(settings: ServiceSettings) -> _Result:
    folders = {"store": settings.store_folder, "cache": settings.cache_folder}
    advice = "Check L3_HOME, L3_STORE_URL and L3_CACHE_DIR, and the folder's permissions."
    for name, folder in folders.items():
        if folder.is_file() or not _can_write(folder):
            return "broken", f"The {name}'s folder cannot be written to.", advice
    if bucket := Store(settings).bucket:
        bucket.check()
    free = min(shutil.disk_usage(_nearest(folder)).free for folder in folders.values())
    detail = "The bucket can be listed, and its local mirror" if bucket else "Its folder"
    detail += f" can be written to, with {free / 2**30:.1f} GiB free."
    if free < LITTLE_SPACE:
        return "warning" if free else "broken", detail, "Free some space on that disk."
    return "ok", detail, ""


def _broker(settings: ServiceSettings) -> _Result:
    if settings.broker_url == MEMORY_BROKER:
        return "skipped", "None is set, and one machine needs none.", ""
    if not Broker(settings.broker_url, worker_here=False).reachable():
        raise Unavailable("Redis cannot be reached, or refuses the password.")
    return "ok", "Redis answers.", ""


def _nearest(path: Path) -> Path:
    """Return the path if it exists, or else its nearest parent that does."""
    return next(place for place in (path, *path.parents) if os.access(place, os.F_OK))


def _can_write(path: Path) -> bool:
    """Say whether a file or folder can be written to or, if it is missing, created."""
    place = _nearest(path)
    return os.access(place, os.W_OK) and (place == path or place.is_dir())


PARTS: dict[str, Callable[[ServiceSettings], _Result]] = {
    "database": _database,
    "store": _store,
    "broker": _broker,
}
