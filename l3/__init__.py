"""Move a vision model to a new visual domain with no labels there."""

import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from l3.checkpoint import Checkpoint
    from l3.client import Client
    from l3.data.dataset import Dataset
    from l3.engine import (
        Predictor,
        adapt,
        evaluate,
        export_bundle,
        export_onnx,
        import_module,
        import_weights,
        load,
        predict,
        train,
    )
    from l3.workspace import Workspace

__version__ = "0.1.0"
__all__ = [
    "Checkpoint",
    "Client",
    "Dataset",
    "Predictor",
    "Workspace",
    "adapt",
    "evaluate",
    "export_bundle",
    "export_onnx",
    "import_module",
    "import_weights",
    "load",
    "predict",
    "train",
]


def __getattr__(name: str) -> Any:
    """The engine is imported when first used, since torch takes seconds."""
    if name not in __all__:
        raise AttributeError(f"module 'l3' has no attribute {name!r}")
    module = "l3.client" if name == "Client" else "l3.engine"
    if not importlib.util.find_spec(module):
        raise ImportError(f"l3.{name} needs l3-adapt, and only l3-adapt-client is installed.")
    return getattr(importlib.import_module(module), name)
