"""File permissions that keep l3's files private from the other users of a machine."""

import os
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def make_private(path: Path) -> None:
    """Remove the group's and others' permissions, if the path exists and this user may do so."""
    with suppress(OSError):
        if (mode := path.stat().st_mode) & _OTHERS:
            path.chmod(stat.S_IMODE(mode) & ~_OTHERS)


def private_folder(folder: Path) -> Path:
    """Create a private folder, or make an existing one private. That protects its contents too."""
    folder.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
    make_private(folder)
    return folder


def close_own(folder: Path, own: Collection[str], folders: Collection[str] = ()) -> None:
    """Make a user-chosen folder private, where `own` names the entries that belong to l3.

    If it holds anything else, only l3's entries are made private. The subfolders in `folders` are
    then created immediately, so that they are already private when something first writes there.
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
    """Create an empty private file, or make an existing one private."""
    # An existing file is never opened, as closing it would drop this process's SQLite locks on it.
    with suppress(FileExistsError):
        os.close(os.open(file, os.O_CREAT | os.O_EXCL, stat.S_IRUSR | stat.S_IWUSR))
    make_private(file)
