"""Failures of the service, as opposed to the engine's. The API gives each its status."""

import errno
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from l3.errors import HubUnreachable, L3Error

STORE_RETRIES = 100
"""How often a job is put off: for about an hour and a half, and for a quarter of an hour. The
hub gets less, since a machine that is simply offline looks the same."""


class NotFound(L3Error):
    """No such dataset, job, checkpoint or file in the caller's project."""


class Conflict(L3Error):
    """A request that is sound, but not while things stand as they do."""


class Forbidden(L3Error):
    """A path, bucket or model that the operator has not opened to callers."""


class Unavailable(L3Error):
    """A part of the service is busy or cannot be reached. Trying again may work."""


class StoreRefused(Unavailable):
    """The store refuses a request, and will go on doing so until its operator acts."""


class TooMany(L3Error):
    """More than the service takes at once. Trying again later works."""


class TooLarge(L3Error):
    """An upload beyond the service's limit."""


class Misconfigured(L3Error):
    """An `L3_…` variable or an option that the service cannot start with."""


def is_transient(error: BaseException) -> bool:
    """Whether the store is full, or it or the hub is out of reach: no fault of the work's."""
    if isinstance(error, StoreRefused):
        return False
    if isinstance(error, sqlite3.OperationalError):
        return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
    full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return full or isinstance(error, Unavailable | HubUnreachable)


def describe(error: BaseException) -> str:
    """An error as one message that any database or terminal can hold."""
    text = str(error) if isinstance(error, L3Error) else f"{type(error).__name__}: {error}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")


@contextmanager
def log_errors(log: logging.Logger) -> Iterator[None]:
    """For work in the background: whatever goes wrong, its next round must still come."""
    try:
        yield
    except Unavailable as error:
        log.warning("%s", error)
    except Exception:
        log.exception("Work in the background failed")
