"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Double,
    create_engine,
    event,
    literal_column,
    make_url,
    text,
)
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.orm import Session

from l3.service.errors import Misconfigured, Unavailable
from l3.service.settings import ServiceSettings

_CLOCKS = {
    "sqlite": "((julianday('now') - 2440587.5) * 86400.0)",
    "postgresql": "extract(epoch from clock_timestamp())",
}
_POOL = {"pool_size": 10, "max_overflow": 40}
# Without these, a connection to a machine that has vanished is waited on for hours.
_POSTGRES = {"connect_timeout": 10, "keepalives_idle": 10, "tcp_user_timeout": 30_000}
FROZEN_SECONDS = 10
"""After this, the server ends the transaction of a frozen process, and so frees its locks."""


class Database:
    def __init__(self, settings: ServiceSettings) -> None:
        url = _url(settings)
        if url.get_backend_name() == "sqlite":
            self._engine = create_engine(url, connect_args={"timeout": 60}, **_POOL)
            event.listen(self._engine, "connect", _prepare_sqlite)
            event.listen(self._engine, "begin", _begin_sqlite)
        else:
            self._engine = create_engine(url, pool_pre_ping=True, connect_args=_POSTGRES, **_POOL)
            event.listen(self._engine, "connect", _prepare_postgres)
        self._writer = self._engine.execution_options(writes=True)
        self.clock: ColumnElement[float] = literal_column(_CLOCKS[url.get_backend_name()], Double)
        """Seconds since 1970 at the database: workers' own clocks may disagree."""

    @contextmanager
    def read(self) -> Iterator[Session]:
        with self._reachable(), Session(self._engine) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Commits as the block ends, so before any response that reports it."""
        session = Session(self._writer, expire_on_commit=False)
        with self._reachable(), session, session.begin():
            yield session

    @contextmanager
    def snapshot(self) -> Iterator[Session]:
        """Reads that all see one moment, for as long as they take."""
        with self.read() as session:
            if self._engine.dialect.name == "postgresql":
                session.connection(execution_options={"isolation_level": "REPEATABLE READ"})
                session.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
            yield session

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _reachable(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            if not (isinstance(error, OperationalError) or error.connection_invalidated):
                raise
            cause = str(error.orig).partition("\n")[0]
            raise Unavailable(f"The database cannot be used: {cause}") from error


def _url(settings: ServiceSettings) -> URL:
    if settings.database_url is None:
        settings.home.mkdir(parents=True, exist_ok=True)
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
    connection.execute(f"SET idle_in_transaction_session_timeout = '{FROZEN_SECONDS}s'")
    connection.commit()


def _prepare_sqlite(connection: sqlite3.Connection, record: Any) -> None:
    # The journal mode stays as it is: WAL can lose a write before SQLite 3.51.3.
    connection.isolation_level = None
    connection.execute("PRAGMA foreign_keys = ON")


def _begin_sqlite(connection: Connection) -> None:
    # A transaction that reads and then writes fails at once, without waiting, if another wrote.
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
