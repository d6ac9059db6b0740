"""Adds the parts of the OpenAPI document that FastAPI cannot infer from a route's signature."""

from typing import Any

from l3.client.views import Problem

_PROBLEM = {"application/problem+json": {"schema": Problem.model_json_schema()}}
_BYTES = {"schema": {"type": "string", "format": "binary"}}

PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "The request was refused. `detail` names the cause and the fix.",
        "content": _PROBLEM,
    },
    503: {"description": "A part of the service is unavailable. Try again.", "content": _PROBLEM},
}
RAW_BODY: dict[str, Any] = {"requestBody": {"content": {"application/octet-stream": _BYTES}}}
FILE_RESPONSE: dict[int | str, dict[str, Any]] = {200: {"content": {"*/*": _BYTES}}}
