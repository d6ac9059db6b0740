"""Keeps l3's own files from the other users of a machine."""

import os
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def make_private(path: Path) -> None:
    """Leave a file or folder to its owner alone, if it exists and this user may change it."""
    with suppress(OSError):
        if (mode := path.stat().st_mode) & _OTHERS:
            path.chmod(stat.S_IMODE(mode) & ~_OTHERS)


def private_folder(folder: Path) -> Path:
    """Make a folder of l3's own, or close one that is there. All that it holds is then private."""
    folder.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
    make_private(folder)
    return folder


def close_own(folder: Path, own: Collection[str], folders: Collection[str] = ()) -> None:
    """Close a folder that the user named, in which l3 keeps the entries `own`.

    If it holds anything else, it stays as it is and only l3's entries are closed. Those in
    `folders` are then made at once, so that whatever writes there first finds them private.
    """
    folder.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
    held = {entry.name for entry in folder.iterdir()}
    if held.issubset(own):
        make_private(folder)
    for name in held.intersection(own):
        make_private(folder / name)
    if folder.stat().st_mode & _OTHERS:
        for name in folders:
            private_folder(folder / name)


def private_file(file: Path) -> None:
    """Make an empty private file, or close one that is there."""
    # One that exists is never opened: closing it would drop this process's SQLite locks on it.
    with suppress(FileExistsError):
        os.close(os.open(file, os.O_CREAT | os.O_EXCL, stat.S_IRUSR | stat.S_IWUSR))
    make_private(file)
