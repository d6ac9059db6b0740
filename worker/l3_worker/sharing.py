"""Masks and students between machines that share only a bucket. Each has a cache of its own.

A dataset's masks lie beside it in packs, and go when it does. Features are not shared: they are
large, and about as quick to compute as to fetch.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from l3.core.atomic import write_atomically
from l3.core.cache import ContentCache
from l3.errors import Paused
from l3.service.db.tables import new_id
from l3.service.storage.store import MASKS, DatasetFiles, Store

PACKED = 5000


@contextmanager
def shared_masks(
    store: Store, project: str, cache: Path, datasets: Iterable[DatasetFiles]
) -> Iterator[None]:
    """Takes in what others have made before the block, and gives what is new after it."""
    if not store.bucket:
        yield
        return
    students = store.fetch_all(store.root / "students" / project)
    for file in students.glob("*/*.safetensors"):
        if not (own := cache / "students" / file.relative_to(students)).exists():
            write_atomically(own, file.read_bytes())
    packed = {files: _take(store, files, cache) for files in datasets}

    def give() -> None:
        for own in cache.glob("students/*/*.safetensors"):
            if not (file := students / own.relative_to(cache / "students")).exists():
                store.put(file, own.read_bytes())
        for files, known in packed.items():
            _give(store, files, cache, known)

    try:
        yield
    except Paused:
        give()
        raise
    give()


def _take(store: Store, files: DatasetFiles, cache: Path) -> set[tuple[str, str]]:
    """Gives the segmenter and the image of each record that is in a pack."""
    known = set()
    for file in store.fetch_all(files.output.parent / MASKS).glob("[!.]*/[!.]*"):
        pack, segmenter = load_file(file), file.parent.name
        digests = [digest.tobytes().hex() for digest in pack["digests"]]
        records = (pack["records"][start:end].tobytes() for start, end in pairwise(pack["ends"]))
        ContentCache(cache / MASKS / segmenter).update(zip(digests, records, strict=True))
        known |= {(segmenter, digest) for digest in digests}
    return known


def _give(store: Store, files: DatasetFiles, cache: Path, known: set[tuple[str, str]]) -> None:
    images = {digest.tobytes().hex() for digest in files.without_images().index.digests}
    for folder in cache.glob(f"{MASKS}/*"):
        masks = ContentCache(folder)
        new = sorted(d for d in masks.digests() & images if (folder.name, d) not in known)
        for start in range(0, len(new), PACKED):
            digests = new[start : start + PACKED]
            records = [masks[digest] for digest in digests]
            pack = {
                "digests": np.frombuffer(bytes.fromhex("".join(digests)), np.uint8).reshape(-1, 32),
                "ends": np.cumsum([0, *map(len, records)]),
                "records": np.frombuffer(b"".join(records), np.uint8),
            }
            store.put(files.output.parent / MASKS / folder.name / new_id(), save(pack))
