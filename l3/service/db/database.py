"""Provides connections and transactions that behave alike on SQLite and PostgreSQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Delete,
    Double,
    Update,
    create_engine,
    event,
    literal_column,
    make_url,
    text,
)
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.orm import Session

from l3.core.permissions import make_private, private_file
from l3.service.errors import Misconfigured, Unavailable
from l3.service.settings import SQLITE_SIDE_FILES, ServiceSettings

_CLOCKS = {
    "sqlite": "((julianday('now') - 2440587.5) * 86400.0)",
    "postgresql": "extract(epoch from clock_timestamp())",
}
_POOL = {"pool_size": 10, "max_overflow": 40}
# Without these, a connection to a machine that has vanished is waited on for hours.
_POSTGRES = {"connect_timeout": 10, "keepalives_idle": 10, "tcp_user_timeout": 30_000}
IDLE_TRANSACTION_SECONDS = 10
"""PostgreSQL ends a transaction that idles this long, which frees a frozen process's locks."""


class Database:
    """A connection pool. Its sessions raise `Unavailable` if the database cannot be used."""

    def __init__(self, settings: ServiceSettings) -> None:
        url = _url(settings)
        if file := sqlite_file(settings):
            with suppress(OSError):  # SQLite says what is wrong with the path.
                private_file(file)  # SQLite gives new side files the same mode.
            for ending in SQLITE_SIDE_FILES:
                make_private(file.with_name(file.name + ending))
            self._engine = create_engine(url, connect_args={"timeout": 60}, **_POOL)
            event.listen(self._engine, "connect", _prepare_sqlite)
            event.listen(self._engine, "begin", _begin_sqlite)
        else:
            self._engine = create_engine(url, pool_pre_ping=True, connect_args=_POSTGRES, **_POOL)
            event.listen(self._engine, "connect", _prepare_postgres)
        self._writer = self._engine.execution_options(writes=True)
        self.clock: ColumnElement[float] = literal_column(_CLOCKS[url.get_backend_name()], Double)
        """The database's time in seconds since 1970. Workers' own clocks may disagree."""

    @contextmanager
    def read(self) -> Iterator[Session]:
        with self._translate_outages(), Session(self._engine) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Open a transaction that commits as the block ends, before any response is sent."""
        session = Session(self._writer, expire_on_commit=False)
        with self._translate_outages(), session, session.begin():
            yield session

    @contextmanager
    def snapshot(self) -> Iterator[Session]:
        """Open a session whose reads all see the same moment, however long they take."""
        with self.read() as session:
            if self._engine.dialect.name == "postgresql":
                session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
                session.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
            yield session

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _translate_outages(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            if not (isinstance(error, OperationalError) or error.connection_invalidated):
                raise
            cause = str(error.orig).partition("\n")[0]
            raise Unavailable(f"The database cannot be used: {cause}") from error


def changes_a_row(session: Session, change: Update | Delete) -> bool:
    """Run a change, and say whether any row matched. SQLite before 3.35 has no RETURNING."""
    return session.connection().execute(change).rowcount > 0


def sqlite_file(settings: ServiceSettings) -> Path | None:
    """Return the database's file, or None if the database is not SQLite."""
    if (url := _url(settings)).get_backend_name() != "sqlite":
        return None
    name = str(url.database)
    return Path(name.removeprefix("file:") if "uri" in url.query else name).resolve()


def _url(settings: ServiceSettings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.home / "l3.sqlite"))
    try:
        url = make_url(settings.database_url)
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
    except (ArgumentError, ValueError):
        pass
    raise Misconfigured(
        "Bad L3_DATABASE_URL: give postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE."
    )


def _prepare_postgres(connection: Any, record: Any) -> None:
    connection.execute(f"SET idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_SECONDS}s'")
    connection.commit()


def _prepare_sqlite(connection: sqlite3.Connection, record: Any) -> None:
    # The journal mode stays as it is: WAL can lose a write before SQLite 3.51.3.
    connection.isolation_level = None
    connection.execute("PRAGMA foreign_keys = ON")
    # What is erased with a dataset must not stay in the file's free pages.
    connection.execute("PRAGMA secure_delete = ON")


def _begin_sqlite(connection: Connection) -> None:
    # A transaction that reads and then writes fails at once, without waiting, if another wrote.
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
