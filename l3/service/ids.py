"""The ids of jobs, datasets, checkpoints and uploads."""

import re
import secrets
import time

ID_PATTERN = re.compile(r"[0-9a-f]{24}")


def new_id() -> str:
    """Return a new id. Ids sort by creation time, which orders the queue and paged lists."""
    return f"{time.time_ns():016x}{secrets.token_hex(4)}"
