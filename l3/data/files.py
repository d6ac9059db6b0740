"""Which files under a folder count, going by their names."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePath

from l3.errors import InvalidDataset

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "HEIF")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"}
    | {".ppm", ".pgm", ".avif", ".heic", ".heif"}
)
TRUE_MASKS = "true-masks"
_JUNK = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})


def is_image(name: str) -> bool:
    return name[name.rfind(".") :].lower() in SUFFIXES


def is_junk(name: str) -> bool:
    """Whether a file or folder of this name is an operating system's or an editor's own."""
    return name.startswith((".", "~$")) or name.lower() in _JUNK


def list_files(folder: Path) -> list[str]:
    """Sorted relative names with `/`, without junk and `true-masks/`. Links are followed."""

    def walk(path: PurePath, prefix: str, above: frozenset[str]) -> Iterator[str]:
        real = os.path.realpath(path)
        if real in above:
            return
        with os.scandir(path) as entries:
            found = [(entry.name, entry.is_dir()) for entry in entries if not is_junk(entry.name)]
        for name, is_folder in found:
            if not is_folder:
                yield prefix + name
            elif name.lower() != TRUE_MASKS:
                yield from walk(path / name, f"{prefix}{name}/", above | {real})

    try:
        return sorted(walk(folder, "", frozenset()))
    except OSError as error:
        raise InvalidDataset(
            f"{error.filename} cannot be read as a folder: {error.strerror}."
        ) from None
