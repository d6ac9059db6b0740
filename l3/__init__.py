"""Move a vision model to a new visual domain with no labels there."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from l3.checkpoint import Checkpoint
    from l3.data.dataset import Dataset
    from l3.engine import Predictor, adapt, evaluate, train
    from l3.workspace import Workspace

__version__ = "0.1.0"
__all__ = ["Checkpoint", "Dataset", "Predictor", "Workspace", "adapt", "evaluate", "train"]


def __getattr__(name: str) -> Any:
    """The engine is imported when first used, since torch takes seconds."""
    if name not in __all__:
        raise AttributeError(f"module 'l3' has no attribute {name!r}")
    return getattr(import_module("l3.engine"), name)
