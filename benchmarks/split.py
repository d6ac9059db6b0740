"""What the split finds: copies by kind of change, false joins, frames, scores and time.

python -m benchmarks.split copies FOLDER...     how many copies of each kind join their original
python -m benchmarks.split sets DATASET...      how sets as they are differ from a split by digest
python -m benchmarks.split scores FOLDER SCRATCH   the reported and the true accuracy, with copies
python -m benchmarks.split speed FOLDER [--count 100000]
"""

import hashlib
import io
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import typer
from PIL import Image

import l3
from benchmarks.augment import CHANGES, as_jpeg
from benchmarks.class_sets import RESNET18
from l3.core.csv_files import write_table
from l3.data.duplicates.fingerprints import Flags
from l3.data.duplicates.near_duplicates import components, fingerprint, near, near_pairs
from l3.data.images import find_images, opened
from l3.data.split import split

app = typer.Typer()


def _fingerprint(data: bytes) -> np.ndarray:
    with opened(data, "image") as image:
        return fingerprint(image)


def _splits(files: Iterable[tuple[str, bytes]]) -> tuple[Flags, Flags, int, np.ndarray]:
    """Each file's side by digest alone and with near-duplicates, their number, and fingerprints."""
    rows = [(name, hashlib.sha256(data).digest(), _fingerprint(data)) for name, data in files]
    names, hashes, prints = zip(*rows, strict=True)
    digests = np.frombuffer(b"".join(hashes), np.uint8).reshape(-1, 32)
    _, first, content = np.unique(digests.view("V32")[:, 0], True, True)
    plain, full = (
        split(digests[first], given, names, content.astype(np.int32))
        for given in (None, np.array(prints)[first])
    )
    return plain.held_out[content], full.held_out[content], full.near_duplicates, np.array(prints)


@app.command()
def copies(folders: list[Path]) -> None:
    for folder in folders:
        random, kinds = np.random.default_rng(0), []
        prints: list[np.ndarray] = []
        for place, file in enumerate(find_images(folder)):
            kinds.append(kind := list(CHANGES)[place % len(CHANGES)])
            copy = as_jpeg(CHANGES[kind](Image.open(file).convert("RGB"), random))
            prints += _fingerprint(file.read_bytes()), _fingerprint(copy)
        found = near_pairs(np.array(prints))
        sets = components(len(prints), found.rows[:, found.is_copy])
        joined = defaultdict(list)
        for kind, is_joined in zip(kinds, sets[::2] == sets[1::2], strict=True):
            joined[kind].append(is_joined)
        print(folder, *(f"{kind} {np.mean(flags):.0%}" for kind, flags in joined.items()), sep=", ")


@app.command()
def sets(datasets: list[Path]) -> None:
    for path in datasets:
        dataset = l3.Dataset.scan(path)
        names = [sample.file_name for sample in dataset.samples]
        before, after, found, prints = _splits((n, (dataset.root / n).read_bytes()) for n in names)
        beside = [
            (held[1:-1] & ~(held[:-2] & held[2:])).sum() / held.sum() for held in (before, after)
        ]
        is_check = np.random.default_rng(0).permutation(len(names)) < 50
        print(
            f"{path}: {len(names)} files, {found} near-duplicates, "
            f"{(before != after).mean():.1%} change sides, "
            f"held out {before.mean():.1%} → {after.mean():.1%}, "
            f"of those next by name to a trained file {beside[0]:.0%} → {beside[1]:.0%}; "
            f"a check set of 50 takes {near(prints[~is_check], prints[is_check]).sum()} others"
        )


@app.command()
def scores(folder: Path, scratch: Path, count: int = 300) -> None:
    """Trains on three mixed copies of each of `count` pictures. As many others give the truth."""
    random, files = np.random.default_rng(0), find_images(folder)
    chosen = [files[row] for row in random.permutation(len(files))[: 2 * count]]
    made = {
        f"{random.bytes(8).hex()}.jpg": (
            as_jpeg(CHANGES["mixed"](Image.open(file).convert("RGB"), random)),
            file.parent.name,
        )
        for file in chosen[:count] * 3
    }
    fresh = {f"{n}.jpg": (f.read_bytes(), f.parent.name) for n, f in enumerate(chosen[count:])}

    def written(name: str, images: dict[str, tuple[bytes, str]], held_out: Iterable[bool]) -> Path:
        (out := scratch / name).mkdir(parents=True, exist_ok=True)
        for file, (data, _) in images.items():
            (out / file).write_bytes(data)
        rows = [[n, images[n][1], str(held)] for n, held in zip(images, held_out, strict=True)]
        write_table(out / "metadata.csv", ["file_name", "label", "held_out"], rows)
        return out

    workspace, truth = l3.Workspace(scratch / "cache"), written("fresh", fresh, [True] * count)
    before, after, _, _ = _splits((name, data) for name, (data, _) in made.items())
    for name, held_out in (("digest", before), ("near-duplicates", after)):
        data = written(name, made, held_out)
        model = l3.train(data, "classify", settings={"backbone": RESNET18}, workspace=workspace)
        reported, true = (
            l3.evaluate(model, d, workspace=workspace)[0].value for d in (data, truth)
        )
        print(f"By {name}: {reported:.3f} reported on {held_out.sum()} files, {true:.3f} true")


@app.command()
def speed(folder: Path, count: int = 100_000) -> None:
    """Times fingerprints, and the split of `count` blends of three of the folder's thumbnails."""
    files = [file.read_bytes() for file in find_images(folder)[:1000]]
    decoding = printing = 0.0
    prints = []
    for data in files:
        start = time.process_time()
        (image := Image.open(io.BytesIO(data))).load()
        decoded = time.process_time()
        prints.append(fingerprint(image))
        decoding, printing = decoding + decoded - start, printing + time.process_time() - decoded
    print(
        f"Each image: {decoding / len(files):.5f} s to decode, {printing / len(files):.5f} s more"
    )
    random, thirds = np.random.default_rng(0), np.array(prints) // 3
    blends = sum(thirds[random.integers(len(thirds), size=count)] for _ in range(3))
    digests, names = random.integers(0, 256, (count, 32), np.uint8), [*map(str, range(count))]
    start = time.process_time()
    split(digests, np.asarray(blends), names, np.arange(count, dtype=np.int32))
    print(f"The split of {count} images: {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    app()
