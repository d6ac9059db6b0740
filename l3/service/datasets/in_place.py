"""Detects changes to a dataset folder that is read in place, without being copied.

Its owner may change the folder at any time. Masks and features are cached by content, and labels
are in the index, so a job may read none of its files and would never notice. Every job therefore
checks the folder first.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from l3.core.atomic import write_atomically
from l3.core.progress import Progress
from l3.data.dataset import Dataset
from l3.data.formats.files import list_files
from l3.data.formats.layout import Layout
from l3.data.index import Index
from l3.data.options import ReadOptions
from l3.data.scan import scan
from l3.errors import InvalidDataset
from l3.service.access.allowlist import Allowlist
from l3.service.storage.store import DatasetFiles

_REPORTED_EVERY = 10_000


@dataclass(frozen=True)
class Fingerprint:
    """A summary of a folder's file system metadata, made without reading any file."""

    files: str
    """A digest of each file's name, size and times."""
    structure: str
    """A digest of its folders and links, whose times change when a link is swapped in."""
    newest: float
    """The latest change time (ctime) of any entry. Unlike mtime, a user cannot set it."""


def read_dataset(root: Path, options: ReadOptions, progress: Progress) -> Dataset:
    return Dataset(root, scan(Layout(root), progress, options))


@contextmanager
def confined(root: Path, allowlist: Allowlist, progress: Progress) -> Iterator[Fingerprint]:
    """Refuse a folder that links to a forbidden place, or whose entries change in the block."""
    before = fingerprint(root, allowlist, progress)
    try:
        yield before
    finally:
        # This also runs after a failure, whose message may quote a forbidden file.
        if (
            allowlist.is_restricted
            and fingerprint(root, allowlist, progress).structure != before.structure
        ):
            raise InvalidDataset(
                "Files were added or removed while the folder was read. Add it again once it is "
                "complete."
            )


def fingerprint(root: Path, allowlist: Allowlist, progress: Progress) -> Fingerprint:
    """Return a folder's fingerprint, and check each link in it against the allowlist."""
    files, structure, times = hashlib.sha256(), hashlib.sha256(), [0.0]

    def enter(path: Path) -> None:
        allowlist.check_link(root, path)
        with suppress(OSError):  # The error is reported when the entry is read.
            for stat in (path.lstat(), path.stat()) if path.is_dir() else [path.lstat()]:
                structure.update(b"%d %d;" % (stat.st_ino, stat.st_ctime_ns))
                times[0] = max(times[0], stat.st_ctime)

    enter(root)
    names = list_files(root, enter) if root.is_dir() else []
    for done, name in enumerate(names, 1):
        with suppress(OSError):
            stat = (root / name).stat()
            files.update(ascii((name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
            times[0] = max(times[0], stat.st_ctime)
        if not done % _REPORTED_EVERY:
            progress("Checking files", done, len(names))
    return Fingerprint(files.hexdigest(), structure.hexdigest(), times[0])


def check_unchanged(
    files: DatasetFiles, allowlist: Allowlist, cache: Path, progress: Progress
) -> None:
    """Refuse a folder whose images or annotations have changed. New file times alone are fine."""
    found = fingerprint(files.root, allowlist, progress)
    checked = cache / "checked" / files.output.parent.name
    if found.files == files.stamp or (checked.exists() and checked.read_text() == found.files):
        return
    if files.stamp is None and 0 < found.newest < files.read_at:  # Format 1 has no stamp.
        return
    try:
        with confined(files.root, allowlist, progress):
            stored = files.without_images()
            change = _describe_change(
                stored, read_dataset(files.root, stored.index.options, progress)
            )
    except InvalidDataset as error:
        change = str(error)
    if change:
        raise InvalidDataset(
            f"The folder {files.root} has changed since it was added as a dataset. {change} Add "
            "the folder again, and use the new dataset."
        )
    write_atomically(checked, found.files.encode())


def _describe_change(stored: Dataset, now: Dataset) -> str | None:
    """Return a sentence about the first difference between two datasets, or None if they match."""
    before, after = ({s.file_name: s.digest for s in dataset.samples} for dataset in (stored, now))
    if before != after:
        name, _ = min(before.items() ^ after.items())
        how = "is new" if name not in before else "has changed" if name in after else "is gone"
        return f"{name} {how}."
    # A split that l3 chose is left out, since another release may choose another.
    has_moved = (stored.index.held_out != now.index.held_out).any() and stored.index.has_own_split
    if has_moved or _annotations(stored.index) != _annotations(now.index):
        return "Its labels, masks or other annotations differ."
    return None


def _annotations(index: Index) -> list[object]:
    by_name = np.argsort(list(index.levels))
    arrays = index.codes[:, by_name], index.pairs, index.mask_spans, index.masks[:]
    return [
        json.dumps([index.levels, index.graph, index.question_strings or []], sort_keys=True),
        index.question_codes is not None and index.question_codes.tobytes(),
        *(array.tobytes() for array in arrays),
    ]
