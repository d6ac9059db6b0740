"""Whether adaptation lowers `probe` on targets whose factors are spread unlike the source's.

python -m benchmarks.harm SOURCE LOOK SCRATCH CHECKPOINT...

The checkpoints were trained on the `arm` scenes in SOURCE. Targets are rendered in LOOK.
"""

from pathlib import Path
from statistics import fmean

import numpy as np
import typer
from numpy.typing import NDArray
from PIL import Image

import l3
from l3 import engine
from l3.core.atomic import staging_folder
from l3.core.csv_files import write_table
from l3.scenes.arm import FACTORS, ArmRenderer

SCORED = 200


def cases(rng: np.random.Generator) -> dict[str, NDArray[np.int64]]:
    """Factors of each target. The last `SCORED` are held out."""

    def anything(count: int) -> NDArray[np.int64]:
        return rng.integers(list(FACTORS.values()), size=(count + SCORED, len(FACTORS)))

    two_colours = anything(300)
    two_colours[:, 0] = rng.choice(rng.permutation(6)[:2], len(two_colours))
    # One object, swept to and fro over a quarter of each axis.
    frames = np.tile(anything(0)[0], (300 + SCORED, 1))
    turns = np.arange(len(frames))[:, None] / [7, 31]
    frames[:, 5:] = rng.integers(30, size=2) + (5 + 4.9 * np.sin(turns)).astype(int)
    return {
        "two colours of six": two_colours,
        "consecutive frames": frames,
        "100 images": anything(100),
    }


def rendered(factors: NDArray[np.int64], look: str, out: Path) -> l3.Dataset:
    if not out.exists():
        renderer, rng = ArmRenderer(look), np.random.default_rng(0)
        with staging_folder(out) as folder:
            for row, levels in enumerate(factors):
                Image.fromarray(renderer.render(levels, rng)[0]).save(folder / f"{row}.png")
            rows = ([f"{n}.png", *f, n >= len(factors) - SCORED] for n, f in enumerate(factors))
            write_table(folder / "metadata.csv", ["file_name", *FACTORS, "held_out"], rows)
    return l3.Dataset.scan(out)


def main(source: Path, look: str, scratch: Path, checkpoints: list[Path], seed: int = 2) -> None:
    workspace = l3.Workspace(scratch / "cache")
    targets = {
        name: rendered(factors, look, scratch / f"{look}-{seed}-{name}")
        for name, factors in cases(np.random.default_rng(seed)).items()
    }
    print("| target | unadapted | adapted | worst change | distance before | after |")
    print("| --- " * 6 + "|")
    for name, target in (targets | {"the source itself": l3.Dataset.scan(source)}).items():
        results = []
        for trained in map(engine.load, checkpoints):
            adapted = l3.adapt(trained, target, workspace=workspace)
            probes = [
                score.value
                for checkpoint in (trained, adapted)
                for score in l3.evaluate(
                    checkpoint, target, standard_split=True, workspace=workspace
                )
                if score.name == "probe"
            ]
            results.append([*probes, adapted.manifest.shift.before, adapted.manifest.shift.after])
        before, after, far, near = map(fmean, zip(*results, strict=True))
        worst = min(result[1] - result[0] for result in results)
        row = f"{before:.3f} | {after:.3f} | {worst:+.3f} | {far:.2f} | {near:.2f}"
        print(f"| {name} | {row} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
