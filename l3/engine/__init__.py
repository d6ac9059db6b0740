"""Source-train, target-adapt, evaluate and predict, with no service around them."""

from l3.checkpoint import Checkpoint
from l3.data.dataset import Dataset
from l3.engine.evaluation import Score, assess, evaluate
from l3.engine.exporting import export_bundle, export_onnx
from l3.engine.importing import import_module, import_weights
from l3.engine.inputs import checkpoint_inputs
from l3.engine.prediction import Predictor, predict
from l3.engine.training import adapt, train
from l3.workspace import Workspace

load = Checkpoint.load

__all__ = [
    "Checkpoint",
    "Dataset",
    "Predictor",
    "Score",
    "Workspace",
    "adapt",
    "assess",
    "checkpoint_inputs",
    "evaluate",
    "export_bundle",
    "export_onnx",
    "import_module",
    "import_weights",
    "load",
    "predict",
    "train",
]
