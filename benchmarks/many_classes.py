"""Peak memory and output size of `l3` commands on many classes. Linux only.

python -m benchmarks.many_classes SCRATCH [--classes 1000] [--images 5000]

It trains on three images a class, scores on as many, and then predicts IMAGES images and ten times
as many. The images and the backbone are tiny, so that what grows with the counts stands out.
"""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import typer
from PIL import Image

STORED = Path(__file__).parents[1] / "tests/stored/0.1.0/inputs.tar.xz"
BACKBONE = "l3-tests/dinov2"
IMAGES_PER_CLASS = 3


def write_images(folder: Path, classes: int, count: int, seed: int) -> Path:
    """Write noisy copies of each class's own pattern, unless an earlier run has."""
    if not folder.exists():
        patterns = np.random.default_rng(0).integers(40, 216, (classes, 8, 8, 3))
        rng = np.random.default_rng(seed)
        for index in range(count):
            (own := folder / f"class-{index % classes}").mkdir(parents=True, exist_ok=True)
            pixels = patterns[index % classes] + rng.integers(-40, 40, (8, 8, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(own / f"{rng.bytes(8).hex()}.png")
    return folder


def measure(title: str, scratch: Path, *arguments: object, out: Path | None = None) -> float:
    """Run a command, print its row of the table, and return its peak memory in megabytes."""
    own = {"L3_HOME": scratch / "home", "HF_HUB_CACHE": scratch / "hub", "HF_HUB_OFFLINE": 1}
    env = os.environ | {name: str(value) for name, value in own.items()}
    command = [sys.executable, "-m", "l3.cli", *map(str, arguments)]
    command += ["--out", str(out)] if out else []
    with (scratch / "printed").open("wb") as printed, (scratch / "log").open("wb") as log:
        process = subprocess.Popen(command, env=env, stdout=printed, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit((scratch / "log").read_text())
    peak, size = usage.ru_maxrss * 1024 / 1e6, (out or scratch / "printed").stat().st_size / 1e6
    seconds = usage.ru_utime + usage.ru_stime
    print(f"| {title} | {peak:.0f} | {size:.1f} | {seconds:.0f} |", flush=True)
    return peak


def main(scratch: Path, classes: int = 1000, images: int = 5000, ending: str = "parquet") -> None:
    """With `--images 0`, only training and scoring are measured."""
    with tarfile.open(STORED) as archive:
        hub = [member for member in archive if member.name.startswith("./hub/")]
        archive.extractall(scratch, hub, filter="data")

    def dataset(count: int, seed: int) -> Path:
        return write_images(scratch / f"{classes}-{count}-{seed}", classes, count, seed)

    source, target = (dataset(IMAGES_PER_CLASS * classes, seed) for seed in (1, 2))
    model = scratch / f"{classes}.safetensors"
    print("| command | peak memory, MB | output, MB | processor time, s |\n" + "| --- " * 4 + "|")
    options = ["--task", "classify", "--method", "source-only", "--backbone", BACKBONE]
    measure("train", scratch, "train", source, *options, out=model)
    measure("evaluate --json", scratch, "evaluate", model, target, "--json")
    if images:
        out = scratch / f"predictions.{ending}"
        few, many = (
            measure(f"predict {count:,}", scratch, "predict", model, dataset(count, 3), out=out)
            for count in (images, 10 * images)
        )
        print(f"\nTen times the images take {many / few:.2f} times the memory.")


if __name__ == "__main__":
    typer.run(main)
