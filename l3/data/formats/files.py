"""Lists a folder's files, and recognises images and system files by their names."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from l3.errors import InvalidDataset

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "HEIF", "JPEG2000")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"}
    | {".ppm", ".pgm", ".avif", ".heic", ".heif", ".jp2", ".j2k", ".dib", ".pbm", ".pnm"}
)
TRUE_MASKS = "true-masks"
_JUNK = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})


def is_image(name: str) -> bool:
    return name[name.rfind(".") :].lower() in SUFFIXES


def is_junk(name: str) -> bool:
    """Whether a file or folder of this name belongs to an operating system or an editor."""
    return name.startswith((".", "~$")) or name.lower() in _JUNK


def is_skipped(path: str) -> bool:
    """Say whether `list_files` leaves out the file at this relative path."""
    *folders, name = path.split("/")
    return is_junk(name) or any(map(_is_skipped_folder, folders))


def _is_skipped_folder(name: str) -> bool:
    return is_junk(name) or name.lower() == TRUE_MASKS


def list_files(folder: Path, enter: Callable[[Path], None] = lambda path: None) -> list[str]:
    """List a folder's files as sorted relative names, without system files and `true-masks/`.

    Links are followed. `enter` is called before each link or subfolder is used, and may raise to
    refuse it.
    """

    def walk(path: Path, prefix: str, above: frozenset[str]) -> Iterator[str]:
        real = os.path.realpath(path)
        if real in above:
            return
        with os.scandir(path) as entries:
            found = [entry for entry in entries if not is_junk(entry.name)]
        for entry in sorted(found, key=lambda entry: entry.name):
            if _is_skipped_folder(name := entry.name) and entry.is_dir():
                continue
            if entry.is_symlink() or entry.is_dir():
                enter(path / name)
            if entry.is_dir():
                yield from walk(path / name, f"{prefix}{name}/", above | {real})
            else:
                yield prefix + name

    try:
        return sorted(walk(folder, "", frozenset()))
    except OSError as error:
        raise InvalidDataset(
            f"{error.filename} cannot be read as a folder: {error.strerror}."
        ) from None


METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
"""A table with one of these names is meant for l3, so any error in it refuses the dataset."""
