"""SAM 2.1 tiny's encoder as l3 runs it, against compiled and exported forms of it.

pip install --no-deps openvino  # without its telemetry
python -m benchmarks.encoder
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest.mock import patch

import onnxruntime
import openvino
import torch
from torch import Tensor, nn

from l3.core.settings import MaskSettings
from l3.masks.sam.sam2 import Sam2
from l3.masks.sam.weights import sam_spec, weights_file

SIDES = (224, 448)
REPEATS = 15
Run = Callable[[], object]


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.sam = Sam2(weights_file(sam_spec(MaskSettings())), torch.device("cpu"))
        self.parts = nn.ModuleList(v for v in vars(self.sam).values() if isinstance(v, nn.Module))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        return self.sam.encode(pixels)


def forms(pixels: Tensor, folder: Path) -> Iterator[tuple[str, Run]]:
    threads, array = torch.get_num_threads(), pixels.numpy()
    own = Encoder().eval()
    yield "l3", lambda: own(pixels)
    with patch("torch.cpu._is_avx512_bf16_supported", return_value=False):
        full = Encoder().eval()
    yield "float32", lambda: full(pixels)
    compiled = torch.compile(own, dynamic=False, options={"freezing": True})
    yield "torch.compile", lambda: compiled(pixels)

    file = folder / "encoder.onnx"
    torch.onnx.export(full, (pixels,), file, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, options)
    yield "ONNX Runtime", lambda: session.run(None, {"pixels": array})
    model = openvino.Core().compile_model(file, "CPU", {"INFERENCE_NUM_THREADS": threads})
    yield "OpenVINO", lambda: model(array)


def seconds(run: Run) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


@torch.no_grad()
def main() -> None:
    print("| canvas | form | set-up, s | ms an image | speed against l3 |\n" + "| --- " * 5 + "|")
    for side in SIDES:
        times = []
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            for name, run in forms(torch.randn(1, 3, side, side), Path(folder)):
                run()
                set_up = time.perf_counter() - start
                times.append(statistics.median(seconds(run) for _ in range(REPEATS)))
                figures = f"{set_up:.0f} | {1000 * times[-1]:.0f} | {times[0] / times[-1]:.2f}"
                print(f"| {side} | {name} | {figures} |", flush=True)
                start = time.perf_counter()


if __name__ == "__main__":
    main()
