"""Check that the compiled libraries that l3 uses can be loaded."""

import importlib
import importlib.util
import os
from collections.abc import Iterator

from l3.core.diagnosis import CheckResult, found
from l3.core.scratch import scratch_folder
from l3.diagnosis.isolation import describe

REQUIRED = ("numpy", "scipy", "PIL", "safetensors", "pycocotools.mask", "pi_heif")
OPTIONAL = {
    "imagecodecs": "reading some images of more than 8 bits",
    "python_calamine": "reading spreadsheets",
    "pyarrow": "reading Parquet",
    "onnxruntime": "ONNX",
    "mitsuba": "rendering ray-traced scenes",
    "psycopg": "PostgreSQL",
}
"""Each of these is imported only for the one purpose that is given here."""
LOADERS = {"mitsuba": "l3.scenes.tracer"}
"""These modules of l3 import a library, and name any system library that it lacks."""


def check_libraries() -> Iterator[CheckResult]:
    """Import each library. This changes the environment, so it needs a process of its own."""
    with scratch_folder() as folder:
        # Some libraries create a folder for their caches as they load.
        os.environ.update(HOME=str(folder), ORT_DISABLE_TELEMETRY="1")
        yield from _import_each()


def _import_each() -> Iterator[CheckResult]:
    loaded = []
    for module in (*REQUIRED, *OPTIONAL):
        name = module.partition(".")[0]
        try:
            importlib.import_module(LOADERS.get(module, module))
            loaded.append(name)
        except Exception as error:
            is_there = importlib.util.find_spec(name)
            cause = describe(error) if is_there else "It is not installed."
            advice = "Install any system library that is named here, or else install l3 again."
            advice = advice if is_there else "Install l3 with all its dependencies."
            if module in OPTIONAL:
                yield found(name, "warning", f"{cause} Only {OPTIONAL[module]} needs it.", advice)
            else:
                yield found(name, "broken", cause, advice)
    yield found("libraries", "ok", f"These load: {', '.join(loaded)}.")
