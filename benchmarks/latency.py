"""From one encoded frame to its prediction, masks included, with the model warm and no cache.

python -m benchmarks.latency FRAMES CHECKPOINT... [--size 640 480]

A checkpoint that can be exported is timed as ONNX too. Each is set against the first.
"""

import io
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
import typer
from PIL import Image

import l3
from l3 import engine
from l3.data.images import find_images, read_image
from l3.errors import InvalidSettings
from l3.nets.onnx import graphs

FRAMES = 30


def forms(path: Path) -> Iterator[tuple[str, Callable[[Image.Image], object]]]:
    checkpoint = engine.load(path)
    manifest, predictor = checkpoint.manifest, l3.Predictor(checkpoint)
    name = (
        f"{manifest.task} `{manifest.method}` | {manifest.segmenter and manifest.segmenter.preset}"
    )
    yield f"{name} | l3", lambda image: predictor.predict([image])
    with tempfile.TemporaryDirectory() as folder:
        try:
            l3.export_onnx(checkpoint, file := Path(folder) / "model.onnx")
        except InvalidSettings:
            return
        run = graphs.runner(file.read_bytes())
    yield f"{name} | ONNX", lambda image: run(torch.from_numpy(np.array(image))[None])


def main(frames: Path, checkpoints: list[Path], size: tuple[int, int] = (0, 0)) -> None:
    encoded, first = [], None
    for path in find_images(frames)[:FRAMES]:
        image = read_image(path.read_bytes(), path.name)
        (image.resize(size) if all(size) else image).save(
            buffer := io.BytesIO(), "PNG", compress_level=1
        )
        encoded.append(buffer.getvalue())
    print("| model | masks | form | median, ms | 90th percentile | against the first |")
    print("| --- " * 6 + "|")
    for name, predict in (form for path in checkpoints for form in forms(path)):
        times = []
        for content in [encoded[0], *encoded]:
            start = time.perf_counter()
            predict(read_image(content, ""))
            times.append(1000 * (time.perf_counter() - start))
        median, slow = np.percentile(times[1:], [50, 90])
        first = first or median
        print(f"| {name} | {median:.1f} | {slow:.1f} | {median / first:.2f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
