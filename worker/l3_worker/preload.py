"""The fork server imports this module once, so that no job pays for these imports again.

Nothing here may touch CUDA or start a thread pool: neither survives a fork.
"""

import contextlib
import gc
import importlib

from l3 import catalog

_SLOW_TO_IMPORT = [
    "l3_worker.inputs",
    "l3_worker.inference",
    "l3.service.runner.attempt",
    "l3.service.runner.processes",
    "torch._dynamo",  # The first optimiser imports this.
    "sklearn.ensemble",  # The DCI metric imports this.
    "l3.masks.sam.sam2",
    "l3.engine.adaptation",
    "l3.engine.exporting",
    *(output.write for task in catalog.TASKS.values() for output in task.outputs),
    *(task.module for task in catalog.TASKS.values()),
    *(method.model for task in catalog.TASKS.values() for method in task.methods.values()),
]

for _name in _SLOW_TO_IMPORT:
    # A job that needs a broken module imports it again, and fails with the cause.
    with contextlib.suppress(Exception):
        importlib.import_module(_name.partition(":")[0])

# Otherwise each child's first collection walks, and so copies, all these objects.
gc.freeze()
