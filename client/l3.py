"""Make `import l3` work where only the client is installed.

The client's wheel keeps its part of the `l3` package in `l3_client/l3/`, so that it shares no path
with the full distribution. On import, this module turns itself into that package.

Python prefers a package to a module in the same folder, so an ordinary install of the full
distribution hides this file. An editable install comes later on `sys.path`, so it is looked for.
"""

import sys
from importlib.machinery import PathFinder
from pathlib import Path


def _become_package() -> None:
    for folder in (*sys.path, str(Path(__file__).with_name("l3_client"))):
        spec = PathFinder.find_spec("l3", [folder])
        # This skips the present file, and any folder named l3 that has no `__init__.py`.
        if spec and spec.loader and spec.submodule_search_locations:
            globals().update(
                __file__=spec.origin,
                __loader__=spec.loader,
                __package__=spec.name,
                __path__=spec.submodule_search_locations,
            )
            spec.loader.exec_module(sys.modules[__name__])
            globals().update(__spec__=spec)
            return
    raise ImportError("The files of l3-adapt-client are missing. Install it again.")


_become_package()
