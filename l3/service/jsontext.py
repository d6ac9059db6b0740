"""JSON has no NaN and no infinity, so here they become null."""

import json
from typing import Any

import pydantic_core


def to_json(value: object, indent: int | None = None) -> bytes:
    return pydantic_core.to_json(value, indent=indent, inf_nan_mode="null")


def json_ready(value: object) -> Any:
    return json.loads(to_json(value))
