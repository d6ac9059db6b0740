"""The service's own errors. The API maps each one to an HTTP status."""

import errno
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from l3.errors import HubUnreachable, L3Error

STORE_RETRIES = 100
"""How many times a job is retried while the store is unavailable: about 90 minutes in all.

The model hub gets fewer retries (`L3_HUB_TRIES`, about 15 minutes), because a machine that is
simply offline looks the same as an outage.
"""


class NotFound(L3Error):
    """The caller's project has no such dataset, job, checkpoint or file."""


class Conflict(L3Error):
    """The request is valid, but the current state of a resource does not allow it."""


class Forbidden(L3Error):
    """The request names a path, bucket or model that the operator has not allowed."""


class Unavailable(L3Error):
    """A part of the service is busy or cannot be reached. Trying again may work."""


class StoreRefused(Unavailable):
    """The store refuses a request, and will go on doing so until its operator acts."""


class TooMany(L3Error):
    """A queue is full. The same request can succeed later."""


class TooLarge(L3Error):
    """An upload is larger than the service's limit."""


class Misconfigured(L3Error):
    """The service cannot start with the value of an `L3_…` variable or of an option."""


def is_transient(error: BaseException) -> bool:
    """Say whether a retry may succeed: the store is full, or it or the hub is unreachable."""
    if isinstance(error, StoreRefused):
        return False
    if isinstance(error, sqlite3.OperationalError):
        return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
    full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return full or isinstance(error, Unavailable | HubUnreachable)


def describe(error: BaseException) -> str:
    """Return an error's message as text that any database or terminal can hold."""
    text = str(error) if isinstance(error, L3Error) else f"{type(error).__name__}: {error}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")


@contextmanager
def log_errors(log: logging.Logger) -> Iterator[None]:
    """Log any error in the block and carry on, so that a background loop keeps running."""
    try:
        yield
    except Unavailable as error:
        log.warning("%s", error)
    except Exception:
        log.exception("A background task failed")
