"""Sorts a dataset's files into images, mask images and other files, and looks images up."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import accumulate
from pathlib import Path, PureWindowsPath

from PIL import Image

from l3.data.formats.files import FORMATS, is_image, list_files
from l3.data.formats.folder_classes import Folders
from l3.data.formats.image_names import ImageNames, folded
from l3.data.formats.regions import is_features, records_in
from l3.errors import InvalidDataset

MASKS = "masks"


class Layout:
    """The files of a dataset, by role.

    Names are relative to `root`, with `/`. An image's row is its index in `images`.
    """

    has_split = True

    def __init__(self, root: Path) -> None:
        self.root = root
        names = list_files(root)
        self.others = [name for name in names if not is_image(name)]
        written_by_l3 = {
            posixpath.join(posixpath.dirname(name), "preview.png")
            for name in self.files_named("masks.jsonl")
        }
        pictures = [name for name in names if is_image(name) and name not in written_by_l3]
        _check_names(pictures)
        self.mask_pictures = _match_mask_pictures(root, pictures)
        """The label picture of each image that has one."""
        masks = set(self.mask_pictures.values())
        self.images = [name for name in pictures if name not in masks]
        self._find_records([] if pictures else self.others)

    def _find_records(self, names: list[str]) -> None:
        self.records: dict[str, tuple[int, int]] = {}
        """The byte span of each image's precomputed features, which then stand in for `images`."""
        for file in filter(is_features, names):
            for name, start, end in records_in(self.root / file, file):
                if self.records.setdefault(name, (start, end)) != (start, end):
                    raise InvalidDataset(f"{file} has the image {name} twice. Keep one line.")
        if self.records:
            self.images = sorted(self.records)
            _check_names(self.images)

    def files_named(self, *wanted: str) -> list[str]:
        return [name for name in self.others if posixpath.basename(name).lower() in wanted]

    def is_beside_images(self, name: str) -> bool:
        """Whether a file's folder holds images, at any depth."""
        return posixpath.dirname(name) in self._holders

    def rows_of(
        self, names: Iterable[str], table: str, within: Callable[[int], bool] | None = None
    ) -> dict[str, list[int]]:
        """Return the images that each name in a table may refer to: none, one or several."""
        folder = posixpath.dirname(table)
        if within is None and folder and self.is_beside_images(table):

            def within(row: int) -> bool:
                return self.images[row].startswith(f"{folder}/")

        found = self.names.find(names, folder, within)
        for written, rows in found.items() if self.records else ():
            found[written] = rows or self._rows_of_id(written.removeprefix("images/"))
        return found

    def row_of(self, written: str, table: str, place: str) -> int:
        """Return the row of the one image that a name in a table refers to."""
        return self.only_row(written, self.rows_of([written], table)[written], place)

    def only_row(self, written: str, rows: list[int], place: str) -> int:
        """Return the only row that `rows_of` found for a name, or refuse the name."""
        if len(rows) == 1:
            return rows[0]
        if rows:
            raise InvalidDataset(
                f"{place} names {written!r}, which may be {self.images[rows[0]]!r} or "
                f"{self.images[rows[1]]!r}. Give its whole path."
            )
        if not written:
            raise InvalidDataset(f"{place} has no file name. Give one, or remove the row.")
        path = PureWindowsPath(written)
        where = "outside" if path.anchor or ".." in path.parts else "not an image of"
        raise InvalidDataset(
            f"{place} names {written!r}, which is {where} the dataset. Add the image, or remove "
            f"the row. Names look like {self.images[0]!r}."
        )

    def row_of_id(self, image_id: str) -> int | None:
        """Return the image with this name. A number also matches a name that ends with it."""
        rows = self._rows_of_id(image_id)
        if len(rows) > 1:
            raise InvalidDataset(
                f"The image_id {image_id!r} may be {self.images[rows[0]]!r} or "
                f"{self.images[rows[1]]!r}. Keep one of them."
            )
        return rows[0] if rows else None

    def _rows_of_id(self, image_id: str) -> list[int]:
        folder, name = posixpath.split(folded(image_id.replace("\\", "/")))
        name = _bare(name)
        rows = self._rows_by_bare_name.get(name, [])
        if folder:
            folders = {row: f"/{folded(posixpath.dirname(self.images[row]))}" for row in rows}
            return [row for row in rows if folders[row].endswith(f"/{folder}")]
        if rows or name.isdecimal():
            return rows or self._rows_by_number.get(_number(name), [])
        # A TSV has only the number of `COCO_val2014_000000000042.jpg`.
        rows = self._rows_by_number.get(_number(name), []) if self.records else []
        return [row for row in rows if _bare(self.images[row]).isdecimal()]

    def folders(self, class_level: int | None = None) -> Folders:
        return Folders(self.images, class_level)

    @cached_property
    def names(self) -> ImageNames:
        return ImageNames(self.images)

    @cached_property
    def _holders(self) -> set[str]:
        folders = {posixpath.dirname(name) for name in self.images}
        return {step for folder in folders for step in ["", *_ancestors(folder)]}

    @cached_property
    def _rows_by_bare_name(self) -> dict[str, list[int]]:
        return _positions(self.images, _bare)

    @cached_property
    def _rows_by_number(self) -> dict[str, list[int]]:
        return _positions(self.images, lambda name: _number(_bare(name)))


class LooseImages(Layout):
    """Image files from anywhere, named by their paths. Nothing beside them is read."""

    has_split = False

    def __init__(self, paths: Iterable[Path]) -> None:
        self.root, self.others, self.mask_pictures = Path(), [], {}
        self.images = sorted({str(path) for path in paths})
        _check_names(self.images)
        self._find_records(self.images if all(map(is_features, self.images)) else [])

    def folders(self, class_level: int | None = None) -> Folders:
        return Folders([""] * len(self.images))


def _check_names(names: list[str]) -> None:
    for name in names:
        if name.encode(errors="replace").decode() != name:
            raise InvalidDataset(f"The file name {name!a} is not UTF-8. Rename it.")


def _ancestors(folder: str) -> list[str]:
    """Return `a`, `a/b` and `a/b/c` for the folder `a/b/c`."""
    return list(accumulate(folder.split("/"), posixpath.join))


def _positions(names: Iterable[str], key: Callable[[str], str]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, name in enumerate(names):
        positions[key(name)].append(position)
    return dict(positions)


def _bare(name: str) -> str:
    """Return a name without folders or extensions. Features are often saved as `1.jpg.npz`."""
    name = folded(posixpath.basename(name)).removesuffix(".npz")
    return name.rpartition(".")[0] if is_image(name) else name


def _number(name: str) -> str:
    digits = re.search(r"[0-9]+$", name)
    return digits[0].lstrip("0") if digits else name


def _stem(name: str) -> str:
    return folded(name.rpartition(".")[0])


def _match_mask_pictures(root: Path, pictures: list[str]) -> dict[str, str]:
    """Map images to their mask files.

    A `masks/` folder holds masks if it mirrors the images beside it, and is otherwise a class.
    """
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
    by_name = _positions(others, folded)
    matched: dict[str, str] = {}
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
            _refuse_misplaced_masks(root, masks, others)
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


def _refuse_misplaced_masks(root: Path, masks: list[str], others: list[str]) -> None:
    """Refuse masks that do not mirror their images' folders, as they would be read as a class."""
    by_base = {_stem(posixpath.basename(name)): name for name in others}
    twins = [by_base.get(_stem(posixpath.basename(mask)), "") for mask in masks]
    if not all(twins):
        return
    try:
        with Image.open(root / masks[0], formats=["PNG"]) as mask:
            one_channel = len(mask.getbands()) == 1
        with Image.open(root / twins[0], formats=FORMATS) as twin:
            unlike = (twin.format, twin.mode) != (mask.format, mask.mode)
    except (OSError, ValueError, Image.DecompressionBombError):
        return  # It is not a PNG, or it has an error that the scan will report.
    if one_channel and unlike:
        raise InvalidDataset(
            f"{masks[0]} looks like the mask of {twins[0]}, but masks/ does not repeat the "
            "images' folders. Make it do so; or, if it is a class, give it another name."
        )
