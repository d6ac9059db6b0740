"""Whether adaptation does harm, and its verdict is right, on targets of every awkward kind.

python -m benchmarks.stress DATA SCRATCH [--method auto] [--seed 6 --seed 7]

Each case adapts on a draw from one half of a target. All of the other half scores it, with each
class weighted as in the draw. SCRATCH/METHOD.csv gets a row for each case and seed.
"""

import csv
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import typer
from PIL import Image, ImageFilter, ImageOps

import l3
from benchmarks.class_sets import DINOV2, RESNET18, RESNET50, digits, photographs, written
from l3.data.labels import LABEL
from l3.scenes.arm import FACTORS, ArmRenderer
from l3.tasks.classify.labels import read_classes

MOST_ADAPTED = 900
Pair = tuple[str, str, str, l3.Dataset, l3.Dataset]


def pairs(data: Path, scratch: Path) -> Iterator[Pair]:
    """Family, name, backbone, source and target."""
    office = {d: written(scratch / d, photographs(data, d)) for d in ("amazon", "dslr", "webcam")}
    ten = {
        d: written(scratch / f"{d}-10", photographs(data, d, ten=True))
        for d in ("amazon", "caltech", "webcam")
    }
    found = {
        f"{a} to {b}": (sets[a], sets[b])
        for sets, ways in (
            (office, [("webcam", "amazon"), ("dslr", "amazon"), ("amazon", "webcam")]),
            (ten, [("amazon", "caltech"), ("webcam", "caltech"), ("caltech", "amazon")]),
        )
        for a, b in ways
    }
    found["amazon to caltech, as two classes"] = tuple(
        written(scratch / f"{d}-2", ((f, c < "l") for f, c in photographs(data, d, ten=True)))
        for d in ("amazon", "caltech")
    )
    for backbone in (RESNET50, DINOV2):
        for name, sets in found.items():
            yield "photographs", name, backbone, *sets
        for domain in ("amazon", "caltech"):
            files = photographs(data, domain)
            source = written(scratch / f"{domain}-third", files[::3])
            target = written(scratch / f"{domain}-rest", files[1::3] + files[2::3])
            yield "no shift", domain, backbone, source, target
    yield from _made_pairs(scratch)


def _made_pairs(scratch: Path) -> Iterator[Pair]:
    rng, drawn = np.random.default_rng(0), list(digits())
    looks = {
        "ink": lambda image: ImageOps.colorize(image, (230, 220, 190), (20, 30, 120)),
        "blur": lambda image: image.rotate(-10).filter(ImageFilter.GaussianBlur(1.5)),
    }
    source = written(scratch / "digits", drawn[-600:])
    for look, restyle in looks.items():
        target = written(scratch / look, ((restyle(image), d) for image, d in drawn[:-600]))
        yield "digits", f"to {look}", RESNET18, source, target

    scenes = {}
    for look, count in (("toy", 700), ("realistic", 1200)):
        renderer, rows = ArmRenderer(look), rng.integers(list(FACTORS.values()), size=(count, 7))
        scenes[look] = [(Image.fromarray(renderer.render(row, rng)[0]), row) for row in rows]
    for factor in ("colour", "size", "background"):
        at = list(FACTORS).index(factor)
        source, target = (
            written(scratch / f"{look}-{factor}", ((image, row[at]) for image, row in examples))
            for look, examples in scenes.items()
        )
        yield "scenes", factor, RESNET18, source, target


def draws(classes: np.ndarray, pool: np.ndarray, rng: np.random.Generator) -> Iterator[tuple]:
    """Each kind of target: its name, its rows, and its classes' shares."""
    counts, order = np.bincount(classes), rng.permutation(classes.max() + 1)
    yield "as it is", pool, counts / counts.sum()
    yield "50 images", pool[:50], counts / counts.sum()
    shapes = {"long tail": 20 ** -np.linspace(0, 1, len(order)), "98:2": np.array([98, 2])}
    if len(order) > 3:
        shapes["a third of the classes"] = np.ones(round(len(order) / 3))
    for kind, shape in shapes.items():
        mix = np.zeros(len(order))
        mix[order[: len(shape)]] = shape / shape.sum()
        sizes = np.ceil(mix / mix.max() * (classes[pool] == order[0]).sum()).astype(int)
        rows = [pool[classes[pool] == place][:size] for place, size in enumerate(sizes)]
        yield kind, np.concatenate(rows), mix


def cases(pair: Pair, method: str, seed: int, workspace: l3.Workspace) -> Iterator[dict]:
    family, name, backbone, source, target = pair
    trained = l3.train(
        source, "classify", "source-only", {"backbone": backbone}, seed=seed, workspace=workspace
    )
    labels = read_classes(target, training=False)
    classes = labels.matched(LABEL, trained.manifest.labels[LABEL])
    rng = np.random.default_rng([seed, *name.encode()])
    rows = rng.permutation(target.by_content(labels.rows))
    pool, unseen = rows[::2][:MOST_ADAPTED], rows[1::2]
    features = trained.model.features(trained.inputs(target, unseen.tolist(), workspace), workspace)

    def recalls(checkpoint: l3.Checkpoint) -> np.ndarray:
        right = checkpoint.model.readout(features).argmax(1).cpu().numpy() == classes[unseen]
        return np.bincount(classes[unseen], right) / np.bincount(classes[unseen])

    for kind, drawn, mix in draws(classes, pool, rng):
        held_out = ~np.isin(np.arange(len(target)), drawn)
        part = l3.Dataset(target.root, replace(target.index, held_out=held_out, has_own_split=True))
        adapted = l3.adapt(trained, part, method=method, workspace=workspace)
        after, verdict = recalls(adapted), adapted.manifest.verdict
        gains = after - recalls(trained)
        yield {
            **{"family": family, "pair": name, "backbone": backbone, "kind": kind, "seed": seed},
            **{"images": len(drawn), "scored": int((mix[classes[unseen]] > 0).sum())},
            **{"accuracy": after @ mix, "estimate": verdict.estimated_accuracy},
            **{"gain": gains @ mix, "balanced_gain": gains[mix > 0].mean()},
            **{"outcome": verdict.outcome, "chosen": verdict.chosen, "reason": verdict.reason},
        }


def line(title: str, rows: list[dict]) -> str:
    def share(outcome: str, test, of: list[dict]) -> str:
        return f"{sum(test(r) and r['outcome'] == outcome for r in of)} of {len(of)}"

    worst = [min(row["gain"], row["balanced_gain"]) for row in rows]
    cells = [
        title,
        len(rows),
        f"{100 * fmean(row['gain'] for row in rows):+.1f}",
        f"{100 * min(worst):+.1f}",
        sum(loss < -0.01 for loss in worst),
        share("helped", lambda r: r["gain"] > 0, [r for r in rows if r["outcome"] == "helped"]),
        share("helped", lambda r: True, [r for r in rows if r["gain"] > 0.03]),
        share("hurt", lambda r: r["gain"] < 0, [r for r in rows if r["outcome"] == "hurt"]),
        f"{100 * fmean(abs(row['estimate'] - row['accuracy']) for row in rows):.1f}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main(data: Path, scratch: Path, method: str = "auto", seed: list[int] | None = None) -> None:
    workspace = l3.Workspace(scratch / "cache")
    rows = [
        row
        for pair in pairs(data, scratch)
        for one in seed or [6, 7, 8]
        for row in cases(pair, method, one, workspace)
    ]
    with (scratch / f"{method}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    print(
        "| | runs | mean gain | worst | lose a point | `helped` right | gains over 3 called", end=""
    )
    print(" | `hurt` right | estimate's error |\n" + "| --- " * 9 + "|")
    for column in ("family", "kind"):
        for value in dict.fromkeys(row[column] for row in rows):
            print(line(value, [row for row in rows if row[column] == value]))
    print(line("all", rows))


if __name__ == "__main__":
    typer.run(main)
