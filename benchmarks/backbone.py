"""The default backbone as l3 runs it: against other runtimes, and against its own float32.

pip install --no-deps openvino  # without its telemetry
python -m benchmarks.backbone runtimes PHOTOGRAPHS
python -m benchmarks.backbone scores SOURCE TARGET
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import typer
from torch import Tensor
from torch.nn import functional as F

import l3
from l3.masks.inputs import inputs_of
from l3.nets import frozen
from l3.nets.backbone import Backbone
from l3.nets.onnx import graphs

NAME, CPU = "facebook/dinov2-small", torch.device("cpu")
IMAGES = 24
Run = Callable[[Tensor], Tensor]


def _forms(backbone: Backbone, folder: Path) -> Iterator[tuple[str, Run]]:
    import onnx
    import onnxruntime.quantization
    import openvino

    model = backbone.load(CPU)

    def reference(frames: Tensor) -> Tensor:
        return model.encode(model.normalised(frames))[0]

    yield "transformers, float32", reference
    for dtype in (torch.float32, torch.bfloat16):
        own = frozen.load(NAME, backbone.revision, None, CPU, dtype).encode
        yield f"l3, {str(dtype).removeprefix('torch.')}", lambda frames, own=own: own(frames)[0]
    graph = graphs.traced(reference, torch.zeros(2, 224, 224, 3, dtype=torch.uint8))
    del graph.graph.value_info[:]
    onnx.save(graph, whole := folder / "float32.onnx")
    yield "ONNX Runtime, float32 (with the export)", graphs.runner(whole.read_bytes())
    onnxruntime.quantization.quantize_dynamic(
        whole, small := folder / "int8.onnx", per_channel=True, op_types_to_quantize=["MatMul"]
    )
    yield "ONNX Runtime, int8", graphs.runner(small.read_bytes())
    for name, file, precision in (
        ("float32", whole, "f32"),
        ("bfloat16", whole, "bf16"),
        ("int8", small, "f32"),
    ):
        options = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": precision}
        compiled = openvino.Core().compile_model(file, "CPU", options)
        yield f"OpenVINO, {name}", lambda frames, c=compiled: torch.tensor(c(frames.numpy())[0])


@torch.no_grad()
def runtimes(photographs: Path) -> None:
    """Print each form's processor time on one thread, and how far it turns the features."""
    torch.set_num_threads(1)
    backbone, dataset = Backbone.fetch(NAME), l3.Dataset.scan(photographs)
    inputs = inputs_of(dataset, dataset.by_content(range(len(dataset)))[:IMAGES], None)
    frames = torch.from_numpy(np.stack([backbone.frame(inputs, at) for at in range(IMAGES)]))
    wanted, start = None, time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        for name, run in _forms(backbone, Path(folder)):
            run(frames[:1])
            ready = time.process_time()
            found = torch.cat([run(frame) for frame in frames.split(1)])
            each = (time.process_time() - ready) / IMAGES
            wanted = found if wanted is None else wanted
            cosine = F.cosine_similarity(found, wanted).min()
            print(
                f"{name}: {1000 * each:.0f} ms, {ready - start:.1f} s to start, cosine {cosine:.4f}"
            )
            start = time.process_time()


def scores(source: Path, target: Path) -> None:
    """Print the target's accuracy before and after adapting, in each precision."""
    fast, domains = Backbone.fetch(NAME), [l3.Dataset.scan(path) for path in (source, target)]
    for name, backbone in (("fast", fast), ("float32", fast.model_copy(update={"is_fast": False}))):
        with (
            tempfile.TemporaryDirectory() as cache,
            patch.object(Backbone, "fetch", lambda _, own=backbone: own),
        ):
            workspace = l3.Workspace(Path(cache))
            trained = l3.train(domains[0], "classify", workspace=workspace)
            models = trained, l3.adapt(trained, domains[1], workspace=workspace)
            found = (l3.evaluate(own, domains[1], workspace=workspace)[0] for own in models)
            print(name, *(f"{score.value:.4f} of {score.samples}" for score in found))


if __name__ == "__main__":
    app = typer.Typer()
    for command in (runtimes, scores):
        app.command()(command)
    app()
