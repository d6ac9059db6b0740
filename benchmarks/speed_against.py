"""The rows that compare this checkout with an earlier one, or with transformers."""

import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.photographs import FULL_HD, TWELVE_MEGAPIXELS, choose
from benchmarks.timing import HERE, Clock, command, environment, processor_seconds, python, timed
from l3.core.cores import usable_cores

BACKBONE = "facebook/dinov2-small"
TRAIN = ("--task", "classify", "--method", "source-only", "--backbone", BACKBONE)
Size = tuple[int, int] | None


@dataclass(frozen=True)
class Row:
    work: str
    theirs: float
    ours: float
    unit: str
    note: str = ""


@dataclass(frozen=True)
class Trained:
    """A checkpoint that one side trained, with the environment that holds its cache."""

    env: dict[str, str]
    file: Path
    seconds: float
    cache_bytes: int


@dataclass
class Comparison:
    released: Path
    photographs: Path
    scratch: Path
    clock: Clock
    scale: float
    """Each row's number of images is multiplied by this."""
    _homes: tempfile.TemporaryDirectory[str] = field(default_factory=tempfile.TemporaryDirectory)
    _runs: dict[tuple[Path, Path], Trained] = field(default_factory=dict)

    @property
    def rows(self) -> dict[str, Callable[[], Iterator[Row]]]:
        return {
            "train": lambda: self.train(600, 400, None),
            "train-large": lambda: self.train(60, 60, TWELVE_MEGAPIXELS),
            "features": self.features,
            "predict": self.predict,
            "cache": self.cache,
            "frames": self.frames,
        }

    def train(self, count: int, scored: int, size: Size) -> Iterator[Row]:
        """Time `l3 train` from an empty cache, and score both sides on other photographs."""
        folder = self._photographs(count, size)
        others = choose(self.photographs, self.scratch, self._of(count), self._of(scored), size)
        sides, accuracies = self._trained(folder), []
        for side in sides:
            scores = json.loads(command(side.env, "evaluate", side.file, others, "--json"))
            accuracies += [row["value"] for row in scores["metrics"] if row["name"] == "accuracy"]
        note = f"accuracy on {self._of(scored)} others: {accuracies[0]:.1%} and {accuracies[1]:.1%}"
        yield Row(f"`l3 train`, {_describe(folder)}", sides[0].seconds, sides[1].seconds, "s", note)

    def predict(self) -> Iterator[Row]:
        """Time the whole process. Each run gets a new image, so none is in a cache."""
        images = sorted(choose(self.photographs, self.scratch, self._of(1000), 5).glob("*/*"))
        theirs, ours = (
            median(timed(self.clock, command, side.env, "predict", side.file, i) for i in images)
            for side in self._trained(self._photographs(600))
        )
        yield Row("`l3 predict`, one image", theirs, ours, "s", "median of 5")

    def cache(self) -> Iterator[Row]:
        folder = self._photographs(600)
        theirs, ours = (side.cache_bytes / 1e6 for side in self._trained(folder))
        yield Row(f"the cache after `l3 train`, {_describe(folder)}", theirs, ours, "MB")

    def features(self) -> Iterator[Row]:
        """Time reading the folder, loading the model and running it, but not imports."""
        folder, env = self._photographs(600), self._environment(HERE)
        theirs, workers = min(
            (self._probe(env, "transformers_features", folder, BACKBONE, workers), workers)
            for workers in (0, usable_cores())
        )
        ours = self._probe(env, "features", folder, BACKBONE)
        note = f"against transformers, which was fastest with num_workers={workers}"
        yield Row(f"DINOv2 features, {_describe(folder)}", theirs, ours, "s", note)

    def frames(self) -> Iterator[Row]:
        folder, one = self._photographs(200, FULL_HD), {"OMP_NUM_THREADS": "1"}
        released, own = self._environment(self.released), self._environment(HERE)
        for side in (64, 224):
            theirs, ours, together = (
                1000 * self._probe(env, "frames", folder, side, module) / self._of(200)
                for env, module in (
                    (released | one, "l3.engine.inputs"),
                    (own | one, "l3.masks.inputs"),
                    (own, "l3.masks.inputs"),
                )
            )
            work = f"a 1080p frame at {side} pixels, on one core, {_describe(folder)}"
            yield Row(work, theirs, ours, "ms", f"{together:.2f} ms on all cores")

    def _trained(self, folder: Path) -> list[Trained]:
        for checkout in (self.released, HERE):
            if (checkout, folder) not in self._runs:
                env = self._environment(checkout)
                python(env, "-c", "import l3.cli.direct")  # Neither side pays for a cold disk.
                file = (home := Path(env["L3_HOME"])).with_suffix(".safetensors")
                seconds = timed(self.clock, command, env, "train", folder, *TRAIN, "--out", file)
                size = sum(f.stat().st_size for f in home.glob("store/cache/**/*") if f.is_file())
                self._runs[checkout, folder] = Trained(env, file, seconds, size)
        return [self._runs[checkout, folder] for checkout in (self.released, HERE)]

    def _probe(self, env: dict[str, str], *arguments: object) -> float:
        wall, processor = python(env, HERE / "benchmarks/speed_probes.py", *arguments).split()[-2:]
        return float(processor if self.clock is processor_seconds else wall)

    def _environment(self, checkout: Path) -> dict[str, str]:
        return environment(checkout, Path(tempfile.mkdtemp(dir=self._homes.name)))

    def _photographs(self, count: int, size: Size = None) -> Path:
        return choose(self.photographs, self.scratch, 0, self._of(count), size)

    def _of(self, count: int) -> int:
        return max(1, round(self.scale * count))


def _describe(folder: Path) -> str:
    sizes = [file.stat().st_size for file in folder.glob("*/*")]
    return f"{len(sizes)} photographs of {sum(sizes) / len(sizes) / 1e3:,.0f} kB"
