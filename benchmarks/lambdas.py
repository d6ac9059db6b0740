"""The DCDAN paper's sensitivity plot: accuracy as each λ moves over the paper's range.

python -m benchmarks.lambdas DATA SCRATCH PICTURE [--seeds 3]
"""

from pathlib import Path
from statistics import fmean

import typer
from matplotlib.figure import Figure

import l3
from benchmarks.class_sets import RESNET50, photographs, written

SWEEPS = {
    "lambda1": (0.005, 0.03, 0.2, 1),
    "lambda2": (1e-4, 1e-3, 1e-2, 0.1),
    "lambda3": (5e-4, 5e-3, 0.05, 0.2),
}


def main(data: Path, scratch: Path, picture: Path, seeds: int = 3) -> None:
    workspace, figure = l3.Workspace(scratch / "cache"), Figure((9, 4.4), layout="constrained")
    panels = figure.subplots(2, len(SWEEPS), sharey="row", sharex="col")

    def accuracy(source: l3.Dataset, target: l3.Dataset, method: str, **given: float) -> float:
        settings = given | {"backbone": RESNET50}
        trained = (
            l3.train(source, "classify", method, settings, seed=seed, workspace=workspace)
            for seed in range(seeds)
        )
        return 100 * fmean(l3.evaluate(t, target, workspace=workspace)[0].value for t in trained)

    for row, (name, ten) in zip(panels, (("amazon", False), ("caltech", True)), strict=True):
        domains = [
            written(scratch / (f"{d}-10" if ten else d), photographs(data, d, ten))
            for d in (name, "webcam")
        ]
        twin = accuracy(*domains, "erm")
        row[0].set_ylabel(f"{name} → webcam, %")
        for axes, (setting, values) in zip(row, SWEEPS.items(), strict=True):
            scores = [accuracy(*domains, "dcdan", **{setting: value}) for value in values]
            print(name, setting, *(f"{score:.1f}" for score in scores), f"twin {twin:.1f}")
            axes.semilogx(values, scores, marker="o", label="dcdan")
            axes.axhline(twin, color="grey", linestyle=":", label="erm, its twin")
    for axes, setting in zip(panels[-1], SWEEPS, strict=True):
        axes.set_xlabel(setting)
    panels[0, 0].legend()
    figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    typer.run(main)
