"""`dcdan` against its twin, where the background gives the class away and the target reverses it.

python -m benchmarks.spurious DATA SCRATCH [--backbone NAME]

Each class has its own background in 95% of the source, and in 5% of the target.
"""

from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import typer
from PIL import Image, ImageOps

import l3
from benchmarks.class_sets import RESNET18, digits, photographs, written

GROUNDS = np.array([(40, 70, 170), (150, 120, 30)])
VARIANTS = {
    "`source-only`": ("source-only", {}),
    "`erm`, the twin": ("erm", {}),
    "`dcdan`": ("dcdan", {}),
    "`dcdan`, `binarisation=stochastic`": ("dcdan", {"binarisation": "stochastic"}),
    "`dcdan`, `class_balance=0`": ("dcdan", {"class_balance": 0}),
}


def on_ground(thing: Image.Image | Path, ground: tuple, rng: np.random.Generator) -> Image.Image:
    if isinstance(thing, Image.Image):
        return ImageOps.colorize(thing, ground, "white")
    scene = Image.new("RGB", (224, 224), ground)
    scene.paste(Image.open(thing).convert("RGB").resize((80, 80)), tuple(rng.integers(144, size=2)))
    return scene


def planted(examples: list, out: Path) -> list[l3.Dataset]:
    rng = np.random.default_rng(0)

    def drawn(places: np.ndarray, tie: float):
        for thing, label in (examples[place] for place in places):
            ground = GROUNDS[int(label == (rng.random() < tie))] + rng.normal(0, 18, 3)
            yield on_ground(thing, tuple(ground.clip(0, 255).astype(int)), rng), label

    order = rng.permutation(len(examples))
    return [
        written(out / "source", drawn(order[400:], 0.95)),
        written(out / "target", drawn(order[:400], 0.05)),
    ]


def main(data: Path, scratch: Path, backbone: str = RESNET18) -> None:
    workspace = l3.Workspace(scratch / "cache")
    sets = {
        "digits": [(image, digit % 2 == 1) for image, digit in digits()],
        "photographs": [(file, name < "l") for file, name in photographs(data, "caltech")],
    }
    domains = [planted(examples, scratch / f"planted-{name}") for name, examples in sets.items()]
    print(f"| method | {' | '.join(sets)} |\n| --- | --- | --- |")
    for title, (method, given) in VARIANTS.items():
        settings, cells = given | {"backbone": backbone}, []
        for source, target in domains:
            trained = (
                l3.train(source, "classify", method, settings, seed=seed, workspace=workspace)
                for seed in range(3)
            )
            scores = [100 * l3.evaluate(t, target, workspace=workspace)[0].value for t in trained]
            cells.append(f"{fmean(scores):.1f} ± {stdev(scores):.1f}")
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
