"""Reads NumPy arrays as images, and the arrays beside them as their labels."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l3.errors import InvalidDataset, InvalidImage

MAGIC = b"\x93NUMPY"
CHANNELS = (1, 3, 4)
MAX_COLUMNS = 64
_IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "data", "arr"}
_LABEL_WORDS = {"y", "label", "labels", "target", "targets", "arr"}
_SPLITS = {"train", "training", "val", "valid", "validation", "test"}
_NAMES = ("classes", "class_names", "label_names", "target_names")
ANNOTATION = re.compile("mask|depth|seg", re.IGNORECASE)

Array = NDArray[Any]


def loaded(file: Any, name: str, **how: Any) -> Array:
    try:
        return np.load(file, allow_pickle=False, **how)
    except (OSError, ValueError, EOFError, MemoryError) as error:
        raise InvalidImage(
            f"{name} is damaged, or holds Python objects, which are never read ({error}). Save "
            "one array of numbers or strings."
        ) from None


def shapes_in(path: Path) -> dict[str, tuple[int, ...]]:
    """Read the arrays' shapes from the headers of an .npy or .npz file. Other files give none."""
    shapes, layout = {}, np.lib.format
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile, RuntimeError):
        if path.suffix.lower() == ".npy":
            return {path.name: np.load(path, mmap_mode="r").shape}
        with zipfile.ZipFile(path) as file:
            for name in file.namelist()[:64]:
                with file.open(name) as member:
                    is_old = layout.read_magic(member) == (1, 0)
                    read = layout.read_array_header_1_0 if is_old else layout.read_array_header_2_0
                    shapes[name] = read(member)[0]
    return shapes


def is_pictorial(shape: tuple[int, ...]) -> bool:
    """Whether a shape has three or more axes, two of them long, unlike a list of poses or boxes."""
    return len(shape) > 2 and sorted(shape)[-2] > max(CHANNELS)


def is_label(name: str) -> bool:
    words = (word for word in _words(name) if word not in _SPLITS and not word.isdecimal())
    return _LABEL_WORDS.issuperset(words)


def is_annotation(name: str) -> bool:
    """Whether an array's name suggests masks, depth maps or labels, as opposed to images."""
    return bool(ANNOTATION.search(name) or (_LABEL_WORDS - {"arr"}) & set(_words(name)))


def is_one_image(array: Array, name: str) -> bool:
    if array.ndim == 3 and array.shape[0] == 3 and array.shape[2] not in CHANNELS:
        raise InvalidImage(
            f"{name} has the shape {array.shape}: three grey images, or one with its channels "
            "first? Save it as (height, width, 3), or as (images, height, width, 1)."
        )
    return array.ndim == 2 or (array.ndim == 3 and array.shape[2] in CHANNELS)


def is_named_as_a_stack(name: str) -> bool:
    return bool({"x", "images", "imgs", "data"} & set(_words(name))) and not re.search(r"\d", name)


def images_in(array: Array, name: str) -> Iterator[Array]:
    """Yield the images of an array with their channels last. It may hold one image or a stack."""
    stack = array[None] if is_one_image(array, name) else array
    if stack.ndim == 4 and stack.shape[3] not in CHANNELS:
        stack = stack.transpose(0, 2, 3, 1)
    is_shaped = stack.ndim == 3 or (stack.ndim == 4 and stack.shape[3] in CHANNELS)
    if not (is_shaped and stack.size and stack.dtype.kind in "buif"):
        raise InvalidImage(
            f"{name} holds {array.dtype} in the shape {array.shape}. Images are numbers, shaped "
            "(images, height, width, channels)."
        )
    for pixels in stack:
        yield np.asarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def cells_for(image: str, arrays: Mapping[str, Array]) -> dict[str, Any]:
    """Return the labels of a file that has one image, from its other arrays."""
    stacked = {name: array if name in _NAMES else array[None] for name, array in arrays.items()}
    return {name: cells[0] for name, cells in columns_for(image, 1, stacked, alone=True).items()}


def columns_for(
    stack: str, count: int, arrays: Mapping[str, Array], *, alone: bool
) -> dict[str, list[Any]]:
    """Return a stack's label columns, from its split's or shard's arrays with a row per image.

    A stack that is `alone` also takes the arrays whose names give no split or shard.
    """
    columns: dict[str, list[Any]] = {}
    # Class names do not repeat, so a `classes` array with repeats holds each image's label.
    lists = [n for n in _NAMES if n in arrays and len(np.unique(arrays[n])) == arrays[n].size]
    names = arrays[lists[0]].tolist() if lists else None
    for name, array in arrays.items():
        belongs = _part_of(name) == _part_of(stack) or (alone and not _part_of(name))
        if name in (stack, *lists) or not belongs or array.ndim not in (1, 2):
            continue
        words = [word for word in _words(name) if word not in _part_of(name)]
        has_labels = is_label(name) or name in _NAMES
        if len(array) != count:
            if has_labels:
                raise InvalidDataset(
                    f"{name} has {len(array):,} labels, and {stack} {count:,} images."
                )
            continue
        column, table = "label" if has_labels else "_".join(words), array.reshape(count, -1)
        if (
            has_labels
            and table.shape[1] > 1
            and np.isin(table, (0, 1)).all()
            and (table.sum(1) == 1).all()
        ):
            table = table.argmax(1)[:, None]
        if table.shape[1] > MAX_COLUMNS:
            continue
        for place, values in enumerate(table.T):
            own = column if table.shape[1] == 1 else f"{column}_{place}"
            if own in columns:
                raise InvalidDataset(f"Two arrays could be the {own} of {stack}. Remove one.")
            columns[own] = (values.astype(str) if values.dtype.kind in "SMm" else values).tolist()
    labels = columns.get("label", [""])
    if all(isinstance(label, int) for label in labels):
        if names:
            columns["label"] = [named(label, names, stack) for label in labels]
        elif 0 in labels and min(labels) == -1:
            columns["label"] = [None if label == -1 else label for label in labels]
    return columns


def named(label: int | None, names: list[Any], file: str) -> str | None:
    """Return the name of a class number, or None for -1, which usually means no label."""
    if label is None or label == -1:
        return None
    if not 0 <= label < len(names):
        raise InvalidDataset(f"{file} has the label {label}, and names only {len(names)} classes.")
    return names[label].decode() if isinstance(names[label], bytes) else str(names[label])


def _words(name: str) -> list[str]:
    return [word for word in re.split(r"[\W_]+", name.lower()) if word]


def _part_of(name: str) -> list[str]:
    """Return the split or shard in a name: `train` in `x_train`, or `07` in `labels_07`.

    NumPy's default names, such as `arr_1`, have none.
    """
    words = _words(name)
    return [
        w
        for w in words
        if w in _SPLITS or (w.isdecimal() and words[0] in (_IMAGE_WORDS | _LABEL_WORDS) - {"arr"})
    ]
