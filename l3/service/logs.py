"""Sends the service's log to standard error, as JSON lines or, on a terminal, as text."""

import logging
import sys

from pythonjsonlogger.json import JsonFormatter

from l3.service.settings import ServiceSettings

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _TextFormatter(logging.Formatter):
    """Formats a record as text, followed by its extra fields as `name=value`."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = (
            f"{name}={value!r}"
            for name, value in vars(record).items()
            if name not in _STANDARD_FIELDS
        )
        return " ".join([super().formatMessage(record), *fields])


def log_to_stderr(settings: ServiceSettings) -> None:
    handler = logging.StreamHandler()
    if settings.log_format == "text" or (settings.log_format == "auto" and sys.stderr.isatty()):
        handler.setFormatter(_TextFormatter("%(asctime)s %(levelname)s %(message)s"))
    else:
        names = {"levelname": "level", "name": "logger"}
        fields = "%(levelname)s %(name)s %(message)s"
        handler.setFormatter(JsonFormatter(fields, rename_fields=names, timestamp="time"))
    logging.basicConfig(handlers=[handler])
    for name in ("l3", "l3_api", "l3_worker"):
        logging.getLogger(name).setLevel(logging.INFO)
