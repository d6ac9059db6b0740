"""What a dataset's file names mean: images, class folders, tables and mask pictures."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path, PureWindowsPath

from l3.data.images import is_image, list_files
from l3.errors import InvalidDataset

MASKS = "masks"
NOT_CLASSES = frozenset({"images", "train", "val", "valid", "validation", "test"})


class Layout:
    """Names are relative to `root`, with `/`. An image's row is its place in `images`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        names = list_files(root)
        pictures = [name for name in names if is_image(name)]
        self._others = [name for name in names if not is_image(name)]
        for name in pictures:
            if name.encode(errors="replace").decode() != name:
                raise InvalidDataset(f"The file name {name!a} is not UTF-8. Rename it.")
        self.mask_pictures = _match_mask_pictures(pictures)
        """The label picture of each image that has one."""
        masks = set(self.mask_pictures.values())
        self.images = [name for name in pictures if name not in masks]
        if not self.images:
            example = f" It holds files such as {self._others[0]!r}." if self._others else ""
            raise InvalidDataset(f"The dataset has no images.{example} Give it JPEG or PNG files.")

    def files_named(self, *wanted: str) -> list[str]:
        return [name for name in self._others if posixpath.basename(name).lower() in wanted]

    def row_of(self, written: str, table: str, place: str) -> int:
        """The image that a table names. Only listed images match, so no name can escape."""
        folder = posixpath.dirname(table)
        name = written.replace("\\", "/")
        full = posixpath.normpath(posixpath.join(folder, name))
        if full in self._rows:
            return self._rows[full]
        if not written:
            raise InvalidDataset(f"{place} has no file name. Give one, or remove the row.")
        if PureWindowsPath(name).anchor or full.split("/")[0] == "..":
            raise InvalidDataset(
                f"{place} names {written!r}, which is outside the dataset. Give file names "
                "relative to the table's folder."
            )
        for candidate in (full, posixpath.normpath(posixpath.join(folder, "images", name))):
            if rows := self._rows_by_folded_name.get(_folded(candidate)):
                break
        else:
            rows = self._rows_by_base_name.get(_folded(name), [])
            rows = [row for row in rows if self.images[row].startswith(folder and f"{folder}/")]
        if len(rows) > 1:
            raise InvalidDataset(
                f"{place} names {written!r}, which may be {self.images[rows[0]]!r} or "
                f"{self.images[rows[1]]!r}. Give its whole path."
            )
        if not rows:
            raise InvalidDataset(
                f"{place} names {written!r}, which is not an image of the dataset. Add the "
                f"image, or remove the row. Names look like {self.images[0]!r}."
            )
        return rows[0]

    def folder_classes(self) -> list[str]:
        """Each image's class: the outermost folder that holds images itself, or `""`."""
        folders = {posixpath.dirname(name) for name in self.images}
        wrapper = posixpath.commonpath(list(folders))

        def class_of(folder: str) -> str:
            parts = folder[len(wrapper) :].strip("/").split("/")
            for depth in range(1, len(parts) + 1):
                named = [part for part in parts[:depth] if part.lower() not in NOT_CLASSES]
                if named and posixpath.join(wrapper, *parts[:depth]) in folders:
                    return named[-1].strip()
            return ""

        classes = {folder: class_of(folder) for folder in folders}
        return [classes[posixpath.dirname(name)] for name in self.images]

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.images)}

    @cached_property
    def _rows_by_folded_name(self) -> dict[str, list[int]]:
        return _positions(self.images, _folded)

    @cached_property
    def _rows_by_base_name(self) -> dict[str, list[int]]:
        return _positions(self.images, lambda name: _folded(posixpath.basename(name)))


def _folded(name: str) -> str:
    """Windows ignores case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def _positions(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, name in enumerate(names):
        positions[key(name)].append(position)
    return dict(positions)


def _stem(name: str) -> str:
    return _folded(name.rpartition(".")[0])


def _match_mask_pictures(pictures: list[str]) -> dict[str, str]:
    """A `masks/` folder holds masks if it mirrors the images beside it, and else is a class."""
    by_parent: dict[str, list[str]] = defaultdict(list)
    others = []
    for name in pictures:
        folders = name.split("/")[:-1]
        depth = next((i for i, folder in enumerate(folders) if folder.lower() == MASKS), None)
        if depth is None:
            others.append(name)
        else:
            by_parent["".join(f"{folder}/" for folder in folders[:depth])].append(name)
    if not by_parent:
        return {}

    by_stem = _positions(others, _stem)
    by_name = _positions(others, _folded)
    matched = {}
    for parent, masks in by_parent.items():
        twins = {}
        for mask in masks:
            inner = mask[len(parent) + len(MASKS) + 1 :]
            stems = [_stem(parent + inner), _stem(f"{parent}images/{inner}")]
            found = [index.get(stem) for index in (by_stem, by_name) for stem in stems]
            twins[mask] = next(filter(None, found), [])
        beside = {
            name[len(parent) :].split("/")[0].lower() if "/" in name[len(parent) :] else "images"
            for name in others
            if name.startswith(parent)
        }
        if not any(twins.values()) and beside != {"images"}:
            continue
        for mask, rows in twins.items():
            if not rows:
                raise InvalidDataset(
                    f"{mask} matches no image. A mask has its image's relative name, ending in "
                    ".png. Rename or remove it."
                )
            for row in rows:
                if matched.setdefault(others[row], mask) != mask:
                    raise InvalidDataset(
                        f"{others[row]} has two masks: {matched[others[row]]} and {mask}. Keep one."
                    )
    return matched
