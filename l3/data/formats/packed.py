"""Unpacks archives, shards, Parquet files and arrays into a folder of images."""

import io
import json
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from PIL import Image

from l3.core.progress import Progress
from l3.data.formats import arrays, parquet
from l3.data.formats.archive import Limits, unpack
from l3.data.formats.deep_arrays import DeepArrays
from l3.data.formats.files import FORMATS, METADATA, is_image, list_files
from l3.data.formats.folder_classes import side_in
from l3.data.options import NO_OPTIONS, ReadOptions
from l3.errors import InvalidDataset, InvalidImage

MPI3D_ROWS = (1_036_800, 460_800)
_SHARD = re.compile(
    r"(^|(?<!class)(?<!label)[-_.]|shard|part|chunk|batch)\d+(-of-\d+)?$"
    r"|^(train|val|valid|validation|test|data)$"
)
_FEW_PICTURES = 10
_PACKED = re.compile(r"\.(parquet|npy|npz|tar|tar\.gz|tgz)$", re.IGNORECASE)
_BESIDE = re.compile(r"(\.(csv|tsv|txt|jsonl|xlsx?)(\.gz)?|(^|/)graph\.json)$", re.IGNORECASE)
"""The files beside packed images that may hold their labels."""


def as_folder(
    path: Path, out: Path, limits: Limits, progress: Progress, options: ReadOptions = NO_OPTIONS
) -> tuple[Path, ReadOptions]:
    """Return a folder that holds the dataset's images, and the options to scan it with.

    The folder is `path` itself, or else `out`, which must not exist yet.
    """
    if not path.exists():
        raise InvalidDataset(f"There is no file or folder at {path}.")
    if path.is_dir():
        if not (packed := _packed_in(path)):
            return path, options
        (writer := _Writer(out, limits, progress)).add_all(path, packed)
        return out, writer.finish(options)
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith((parquet.MAGIC, arrays.MAGIC)):
        writer, name = _Writer(out, limits, progress), path.name
        if start.startswith(parquet.MAGIC):
            writer.add_parquet(path, name)
        else:
            writer.add_arrays(
                {PurePosixPath(name).stem: arrays.loaded(path, name, mmap_mode="r")}, ""
            )
        return out, writer.finish(options)
    _refuse_mpi3d(path)
    unpack(path, out, limits, progress)
    if not (packed := _packed_in(out)):
        return out, options
    inner = out.rename(out.with_name(f".{out.name}-packed"))
    try:
        (writer := _Writer(out, limits, progress)).add_all(inner, packed)
    finally:
        shutil.rmtree(inner)
    return out, writer.finish(options)


def is_packed(path: Path) -> bool:
    """Whether a file or folder holds packed images, as opposed to image files."""
    return bool(_packed_in(path)) if path.is_dir() else packed_stem(path.name) is not None


def packed_stem(name: str) -> str | None:
    """Return the name of an archive, Parquet or NumPy file without its ending, or else None."""
    ending = _PACKED.search(name) or re.search(r"\.zip$", name, re.IGNORECASE)
    return name[: ending.start()] if ending else None


def _packed_in(folder: Path) -> list[str]:
    """List a folder's packed files, or none if it holds image files or precomputed features."""
    names = list_files(folder)
    packed = [n for n in names if _PACKED.search(n) and PurePosixPath(n).name not in METADATA]
    if packed and (images := list(filter(is_image, names))):
        packed = [name for name in packed if not parquet.is_a_table(folder / name, name)]
        # A dataset's card may have a picture or two.
        is_a_card = any(PurePosixPath(name).name.lower() == "readme.md" for name in names)
        shards = (PurePosixPath(n).name for n in packed if not n.lower().endswith((".npy", ".npz")))
        has_shards = any(_SHARD.search(_PACKED.sub("", name)) for name in shards)
        if is_a_card and has_shards and len(images) < _FEW_PICTURES:
            return packed
        _refuse_two_kinds(folder, images, packed)
        return []
    archives = [name for name in packed if name.lower().endswith(".npz")][:8]
    shapes = (shape for name in archives for shape in arrays.shapes_in(folder / name).values())
    return [] if archives and not any(len(shape) > 2 for shape in shapes) else packed


def _refuse_two_kinds(folder: Path, images: list[str], packed: list[str]) -> None:
    """Refuse a folder that mixes image files with packed images.

    An archive beside many images is taken to be a backup, and an array with an image's name to be
    its annotation.
    """
    stems = {PurePosixPath(name).stem for name in images}
    folders = {name.rpartition("/")[0] for name in images} - {""}
    for name in packed:
        is_array = name.lower().endswith((".npy", ".npz"))
        if len(images) >= _FEW_PICTURES and not (is_array and name.rpartition("/")[0] in folders):
            continue
        if PurePosixPath(name).stem in stems or arrays.ANNOTATION.search(name):
            continue
        if not is_array or any(map(arrays.is_pictorial, arrays.shapes_in(folder / name).values())):
            raise InvalidDataset(
                f"The dataset has image files, such as {images[0]}, and packed images, such as "
                f"{name}. Keep only one kind."
            )


def _refuse_mpi3d(path: Path) -> None:
    if _starts_with_array(path) and arrays.shapes_in(path).get("images.npy", (0,))[0] in MPI3D_ROWS:
        raise InvalidDataset(
            "This is an MPI3D file, whose labels follow from its row numbers. Sample it with "
            "`l3 mpi3d`."
        )


def _starts_with_array(path: Path) -> bool:
    """Whether a zip's first member is `images.npy`. This avoids listing a large zip's files."""
    with path.open("rb") as file:
        return b"images.npy" in file.read(64)


class _Writer:
    """Fills one folder with images and their table, within the limits of an archive."""

    def __init__(self, out: Path, limits: Limits, progress: Progress) -> None:
        self._out, self._limits, self._progress = out, limits, progress
        self._files = self._bytes = 0
        self._deep = DeepArrays()
        out.mkdir(parents=True)

    def finish(self, options: ReadOptions) -> ReadOptions:
        return options.model_copy(update={"pixel_range": self._deep.settle(options.pixel_range)})

    def add_all(self, root: Path, names: list[str]) -> None:
        loose: dict[str, list[str]] = defaultdict(list)
        for name in names:
            if name.lower().endswith(".npy"):
                loose[name.rpartition("/")[0]].append(name)
            elif name.lower().endswith(".parquet"):
                self.add_parquet(root / name, name)
            else:
                self._add_archive(root / name, name)
        for folder, own in loose.items():
            self.add_arrays(_Arrays(root, own), folder)
        for name in list_files(root):
            if PurePosixPath(name).name.lower() in METADATA or _BESIDE.search(name):
                self._write(name, (root / name).read_bytes())

    def add_parquet(self, path: Path, name: str) -> None:
        self._add(name, parquet.examples_in(path, name))

    def add_arrays(self, found: Mapping[str, arrays.Array], folder: str) -> None:
        """Add the arrays of one folder or one .npz file, which are given by name."""
        place = {name: f"{folder}/{name}.npy".lstrip("/") for name in found}
        stacks = [
            n for n in found if found[n].ndim > 2 and not arrays.is_one_image(found[n], place[n])
        ]
        singles = [n for n in found if found[n].ndim > 1 and n not in stacks]
        if stacks and (odd := [n for n in singles if arrays.is_pictorial(found[n].shape)]):
            raise InvalidDataset(
                f"{place[stacks[0]]} is a stack of images, and {place[odd[0]]} a single one. Keep "
                "only one kind."
            )
        for name in singles if not stacks else ():
            if found[name].ndim == 2 and arrays.is_named_as_a_stack(name):
                raise InvalidImage(
                    f"{place[name]} has the shape {found[name].shape}, as flattened images have. "
                    "Reshape it to (images, height, width, channels)."
                )
            (content,) = self._deep.encoded(found[name], place[name])
            self._write(f"{place[name]}.png", content)
        if not (stacks or singles) and (lost := list(filter(arrays.is_label, found))):
            raise InvalidDataset(f"{place[lost[0]]} has no images beside it. Move it to them.")
        if len(stacks) > 1 and len({len(found[n]) for n in stacks}) < len(stacks):
            stacks = [n for n in stacks if not arrays.is_annotation(n)] or stacks
        for name in stacks:
            columns = arrays.columns_for(name, len(found[name]), found, alone=len(stacks) == 1)
            rows = (
                {k: cells[row] for k, cells in columns.items()} for row in range(len(found[name]))
            )
            images = self._deep.encoded(found[name], place[name])
            self._add(place[name], zip(images, rows, strict=True))

    def _add_archive(self, path: Path, name: str) -> None:
        _refuse_mpi3d(path)
        left = Limits(self._limits.entries - self._files, self._limits.unpacked_bytes - self._bytes)
        try:
            unpack(path, inner := self._out / ".unpacked", left)
        except InvalidDataset as error:
            raise InvalidDataset(f"{name}: {error}") from None
        members, stem = list_files(inner), PurePosixPath(_PACKED.sub("", name))
        if name.lower().endswith(".npz"):
            self._add_npz(_Arrays(inner, members), name)
        else:
            # Shards are one dataset, but `cats.tar` beside `dogs.tar` is a class.
            is_shard = _SHARD.search(stem.name.lower())
            has_table = any(PurePosixPath(member).name.lower() in METADATA for member in members)
            has_table |= any(path.with_name(table).exists() for table in METADATA)
            for member in map(PurePosixPath, members):
                if is_shard and arrays.ANNOTATION.search("".join(member.suffixes[:-1])):
                    continue  # A file such as KEY.seg.png is an annotation.
                flat = stem.parent / member.parent / f"{stem.name.replace('.', '_')}-{member.name}"
                place = flat if is_shard and not has_table else stem / member
                self._write(str(place), (inner / member).read_bytes())
                if is_shard and is_image(member.name):
                    self._list_in_split(stem.name, str(place))
        shutil.rmtree(inner)

    def _add_npz(self, found: Mapping[str, arrays.Array], name: str) -> None:
        """Add an .npz file: as an image file if it has one image, and otherwise as a folder."""
        match [n for n in found if found[n].ndim > 2 and not arrays.is_annotation(n)]:
            case [image] if arrays.is_one_image(found[image], name):
                (content,) = self._deep.encoded(found[image], name)
                self._add(name, [(content, arrays.cells_for(image, found))], is_a_part=False)
            case _:
                self.add_arrays(found, _PACKED.sub("", name))

    def _add(
        self, name: str, examples: Iterable[tuple[bytes, dict[str, Any]]], is_a_part: bool = True
    ) -> None:
        stem = PurePosixPath(_PACKED.sub("", name))
        (self._out / stem.parent).mkdir(parents=True, exist_ok=True)
        for row, (content, cells) in enumerate(examples):
            file = f"{stem.name}-{row:07}{_suffix_of(content)}"
            self._write(str(stem.parent / file), content)
            if is_a_part:
                self._list_in_split(stem.name, str(stem.parent / file))
            if cells := {k: v for k, v in cells.items() if k not in ("file_name", "filename")}:
                line = json.dumps({"file_name": file, **cells}, default=str) + "\n"
                self._count(len(line))
                with (self._out / stem.parent / "metadata.jsonl").open("a") as table:
                    table.write(line)

    def _list_in_split(self, part: str, image: str) -> None:
        """Record the side of the split for an image from a part such as `x_test`."""
        if side := side_in(part):
            with (self._out / f"unpacked-{side}.jsonl").open("a") as names:
                names.write(json.dumps({"file_name": image}) + "\n")

    def _write(self, name: str, content: bytes) -> None:
        self._files += 1
        self._count(len(content))
        (self._out / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            with (self._out / name).open("xb") as file:
                file.write(content)
        except FileExistsError:
            raise InvalidDataset(f"Two of its files give {name}. Rename or remove one.") from None
        self._deep.note(self._out / name, content)
        self._progress("Unpacking", self._files, self._files + 1)

    def _count(self, size: int) -> None:
        self._bytes += size
        if self._files > self._limits.entries or self._bytes > self._limits.unpacked_bytes:
            raise InvalidDataset(
                f"The dataset unpacks to over {self._limits.entries:,} files or "
                f"{self._limits.unpacked_bytes:,} bytes. Split it."
            )


class _Arrays(Mapping[str, arrays.Array]):
    """Array files by their stems. Each is memory-mapped on access, as there may be thousands."""

    def __init__(self, root: Path, names: list[str]) -> None:
        self._root, self._names = root, {PurePosixPath(name).stem: name for name in names}

    def __getitem__(self, stem: str) -> arrays.Array:
        return arrays.loaded(self._root / self._names[stem], self._names[stem], mmap_mode="r")

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _suffix_of(content: bytes) -> str:
    """Choose an extension for an image's bytes.

    It only helps people, as decoding goes by content.
    """
    with suppress(Exception), Image.open(io.BytesIO(content), formats=FORMATS[:4]) as image:
        return {"PNG": ".png", "WEBP": ".webp", "TIFF": ".tif"}.get(str(image.format), ".jpg")
    return ".png"
