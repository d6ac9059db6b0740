"""This traces, joins and runs ONNX graphs. The libraries are imported on first use."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from l3.errors import InvalidCheckpoint

if TYPE_CHECKING:
    from onnx import ModelProto

OPSET = 20


class _Function(nn.Module):
    def __init__(self, function: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, given: Tensor) -> Any:
        return self.function(given)


def traced(function: Callable[[Tensor], Any], example: Tensor) -> "ModelProto":
    """Trace a function for any batch size. The example's batch size must be over 1."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                _Function(function).eval(),
                (example,),
                dynamo=True,
                dynamic_shapes=({0: "batch"},),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InvalidCheckpoint(f"The network cannot be traced to ONNX: {cause}") from error
    assert program
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # These hold stack traces with local paths.
    return model


def joined(models: Sequence["ModelProto"]) -> "ModelProto":
    """Chain the models, so that each one's only input is the first output of the one before."""
    from onnx import compose

    whole, *rest = (compose.add_prefix(model, f"{at}/") for at, model in enumerate(models))
    for model in rest:
        whole.ir_version = model.ir_version = max(whole.ir_version, model.ir_version)
        link = whole.graph.output[0].name, model.graph.input[0].name
        whole = compose.merge_models(whole, model, [link])
    return whole


def parsed(graph: bytes) -> "ModelProto":
    """Parse a checkpoint's graph, and refuse one that is damaged or refers to other files."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_from_string(graph)
    except DecodeError:
        raise InvalidCheckpoint("The checkpoint's network is damaged.") from None
    if any(getattr(part, "external_data", None) for part in _parts(model)):
        raise InvalidCheckpoint("The checkpoint's network names files outside it.")
    return model


def runner(graph: bytes, threads: int | None = None) -> Callable[[Tensor], Tensor]:
    """Return a function that runs the graph on the CPU and gives its first output."""
    # Otherwise ONNX Runtime keeps an identifier in the home folder, and reports its use.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    parsed(graph)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or torch.get_num_threads()
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda given: torch.from_numpy(session.run(None, {name: given.cpu().numpy()})[0])


def _parts(message: Any) -> Iterator[Any]:
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _parts(part)
