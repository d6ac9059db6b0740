"""Failures of the service, as opposed to the engine's. The API gives each its status."""

from l3.errors import L3Error


class NotFound(L3Error):
    """No such dataset, job, checkpoint or file in the caller's project."""


class Conflict(L3Error):
    """A request that is sound, but not while things stand as they do."""


class Forbidden(L3Error):
    """A path on the server that the operator has not opened to callers."""


class Unavailable(L3Error):
    """A part of the service is busy or cannot be reached. Trying again may work."""


class Misconfigured(L3Error):
    """An `L3_…` variable or an option that the service cannot start with."""


def describe(error: BaseException) -> str:
    """An error as one message that any database or terminal can hold."""
    text = str(error) if isinstance(error, L3Error) else f"{type(error).__name__}: {error}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")
