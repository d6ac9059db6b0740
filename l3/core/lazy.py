"""Lazy exports, for names whose modules are slow to import, such as those that need torch."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which would take a quarter of the time of importing torch."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def lazy_exports(package: str, **modules: tuple[str, ...]) -> Callable[[str], Any]:
    """Return a package's `__getattr__`, which imports each submodule when its names are used."""
    homes = {name: module for module, names in modules.items() for name in names}

    def __getattr__(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with collector_paused():
            return getattr(import_module(f"{package}.{homes[name]}"), name)

    return __getattr__
