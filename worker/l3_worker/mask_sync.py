"""Shares masks and student segmenters between machines that have only a bucket in common.

Each machine has its own cache. A dataset's masks are stored beside it in pack files, and are
deleted with it. Features are not shared: they are large, and about as quick to compute as to fetch.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from l3.core.atomic import write_atomically
from l3.core.cache import ContentCache
from l3.errors import Paused
from l3.service.ids import new_id
from l3.service.storage.store import MASKS, DatasetFiles, Store

MASKS_PER_PACK = 5000


@contextmanager
def shared_masks(
    store: Store, project: str, cache: Path, datasets: Iterable[DatasetFiles]
) -> Iterator[None]:
    """Download others' masks and students before the block, and upload new ones after it."""
    if not store.bucket:
        yield
        return
    students = store.fetch_all(store.root / "students" / project)
    for file in students.glob("*/*.safetensors"):
        if not (cached := cache / "students" / file.relative_to(students)).exists():
            write_atomically(cached, file.read_bytes())
    packed = {files: _download_masks(store, files, cache) for files in datasets}

    def upload_new() -> None:
        for cached in cache.glob("students/*/*.safetensors"):
            if not (file := students / cached.relative_to(cache / "students")).exists():
                with suppress(FileNotFoundError):  # An unused student may just have been evicted.
                    store.put(file, cached.read_bytes())
        for files, known in packed.items():
            _upload_masks(store, files, cache, known)

    try:
        yield
    except Paused:
        upload_new()
        raise
    upload_new()


def _download_masks(store: Store, files: DatasetFiles, cache: Path) -> set[tuple[str, str]]:
    """Add a dataset's packs to the cache, and return each record's segmenter and image hash."""
    known = set()
    for file in store.fetch_all(files.output.parent / MASKS).glob("[!.]*/[!.]*"):
        pack, segmenter = load_file(file), file.parent.name
        digests = [digest.tobytes().hex() for digest in pack["digests"]]
        records = (pack["records"][start:end].tobytes() for start, end in pairwise(pack["ends"]))
        ContentCache(cache / MASKS / segmenter).update(zip(digests, records, strict=True))
        known |= {(segmenter, digest) for digest in digests}
    return known


def _upload_masks(
    store: Store, files: DatasetFiles, cache: Path, known: set[tuple[str, str]]
) -> None:
    """Pack and upload the dataset's cached masks that are not among the `known` ones."""
    images = {digest.tobytes().hex() for digest in files.without_images().index.digests}
    for folder in cache.glob(f"{MASKS}/*"):
        masks = ContentCache(folder)
        new = sorted(d for d in masks.digests() & images if (folder.name, d) not in known)
        for start in range(0, len(new), MASKS_PER_PACK):
            digests = new[start : start + MASKS_PER_PACK]
            records = [masks[digest] for digest in digests]
            pack = {
                "digests": np.frombuffer(bytes.fromhex("".join(digests)), np.uint8).reshape(-1, 32),
                "ends": np.cumsum([0, *map(len, records)]),
                "records": np.frombuffer(b"".join(records), np.uint8),
            }
            store.put(files.output.parent / MASKS / folder.name / new_id(), save(pack))
