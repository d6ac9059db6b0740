"""Writes strict JSON. NaN and infinity, which JSON does not have, become null."""

import json
from typing import Any

import pydantic_core


def to_json(value: object, indent: int | None = None) -> bytes:
    return pydantic_core.to_json(value, indent=indent, inf_nan_mode="null")


def json_ready(value: object) -> Any:
    """Return the value as plain lists, dicts and scalars that JSON can hold."""
    return json.loads(to_json(value))
