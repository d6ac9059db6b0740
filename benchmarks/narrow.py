"""Whether adapting a regressor raises its error on targets that cover a narrow range of poses.

python -m benchmarks.narrow LOOK SCRATCH CHECKPOINT...

The checkpoints read `horizontal` and `vertical` from `arm` scenes. Targets are rendered in LOOK.
"""

from pathlib import Path
from statistics import fmean

import numpy as np
import typer
from numpy.typing import NDArray

import l3
from benchmarks.harm import SCORED, rendered
from l3 import engine
from l3.scenes.arm import FACTORS

ADAPTED = 150
SCORES = ("mae/horizontal", "mae/vertical")


def cases(rng: np.random.Generator) -> dict[str, NDArray[np.int64]]:
    def within(low: object, high: object) -> NDArray[np.int64]:
        factors = rng.integers(list(FACTORS.values()), size=(ADAPTED + SCORED, len(FACTORS)))
        factors[:, 5:] = rng.integers(low, high, size=(len(factors), 2))
        return factors

    corner, start = 32 * rng.integers(2, size=2), rng.integers(8, 24)
    one_object = within(start, start + 8)
    one_object[:, :5] = one_object[0, :5]
    return {
        "a fifth of each axis, in the middle": within(16, 24),
        "a fifth of each axis, in a corner": within(corner, corner + 8),
        "a fifth of one axis": within([start, 0], [start + 8, 40]),
        "a fifth of each axis, one object": one_object,
    }


def main(look: str, scratch: Path, checkpoints: list[Path], seed: int = 3) -> None:
    workspace = l3.Workspace(scratch / "cache")
    print("| target | unadapted | adapted | worst change of the mean | of a column |")
    print("| --- " * 5 + "|")
    for name, factors in cases(np.random.default_rng(seed)).items():
        target, errors = rendered(factors, look, scratch / f"{look}-{seed}-{name}"), []
        for trained in map(engine.load, checkpoints):
            both = (trained, l3.adapt(trained, target, workspace=workspace))
            scores = [
                l3.evaluate(c, target, standard_split=True, workspace=workspace) for c in both
            ]
            errors.append([[s.value for s in own if s.name in SCORES] for own in scores])
        before, after = np.array(errors).transpose(1, 0, 2)
        worst = [(after.mean(1) / before.mean(1)).max() - 1, (after / before).max() - 1]
        means = " | ".join(f"{fmean(own.flat):.2f}" for own in (before, after))
        print(f"| {name} | {means} | {worst[0]:+.1%} | {worst[1]:+.1%} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
