"""What other packages add through entry points. Free of torch, as their own modules must be."""

import functools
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


class Extended(Mapping[str, Any]):
    """l3's own entries, and then a group's. One that is broken fails only those who ask for it."""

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
