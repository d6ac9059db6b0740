"""Plug-ins: the tasks, methods and segmenters that other packages add through entry points.

This module does not import torch, and neither may the modules that the entry points name.
"""

import functools
import pkgutil
from collections.abc import Iterator, Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from l3.errors import InvalidSettings

TASKS, METHODS, SEGMENTERS = "l3.tasks", "l3.methods", "l3.segmenters"


@functools.cache
def offered(group: str) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=group)}


def load(point: EntryPoint, kind: type = object) -> Any:
    try:
        found = point.load()
    except Exception as error:
        raise InvalidSettings(f"The plug-in {point.name!r} cannot be loaded: {error!r}.") from error
    if not isinstance(found, kind):
        raise InvalidSettings(f"The plug-in {point.name!r} must be an l3.catalog.{kind.__name__}.")
    return found


def resolve(location: str) -> Any:
    """Import the `module:name` that an entry gives for its model, task module or output."""
    try:
        return pkgutil.resolve_name(location)
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidSettings(
            f"{location} cannot be imported: {error!r}. Upgrade or reinstall its package."
        ) from error


class Extended(Mapping[str, Any]):
    """The built-in entries, followed by those of an entry point group.

    A plug-in is loaded on lookup, so a broken one fails only the code that asks for it.
    """

    def __init__(self, own: Mapping[str, Any], group: str, kind: type, prefix: str = "") -> None:
        self._own, self._kind = own, kind
        points = offered(group).items()
        self._points = {k.removeprefix(prefix): v for k, v in points if k.startswith(prefix)}

    def __getitem__(self, name: str) -> Any:
        return self._own[name] if name in self._own else load(self._points[name], self._kind)

    def __iter__(self) -> Iterator[str]:
        return iter({**self._own, **self._points})

    def __len__(self) -> int:
        return len({**self._own, **self._points})
