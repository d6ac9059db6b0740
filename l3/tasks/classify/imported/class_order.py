"""This decides which name belongs to which of a model's outputs.

It imports no torch.

torchvision's ImageFolder sorts class folders as text, so that the folder 10 comes before 2.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal
from unicodedata import normalize

from l3.errors import InvalidSettings

Classes = Sequence[str] | Mapping[str, str] | Mapping[str, int]
"""Classes are a list of names, a name for each number or folder, or an index for each name."""
ClassOrder = Literal["outputs", "folders"]
"""The given classes follow either the model's outputs, or the numbers of its folders."""
CLASS_LISTS = (
    *("class_to_idx", "class2idx", "idx_to_class", "idx2class", "id2label", "label2id"),
    *("classes", "class_names", "label_names"),
)
"""People keep a model's classes under these keys."""


def in_index_order(given: Any) -> list[str] | None:
    """Return the names in a list, or in a mapping to or from the indices 0, 1, 2…"""
    if isinstance(given, Mapping):
        indices = {str(at) for at in range(len(given))}
        to_index = {str(at): name for name, at in given.items() if isinstance(at, int)}
        from_index = {str(at): name for at, name in given.items()}
        # In {0: 1, 1: 2, 2: 0}, the keys are the indices, as in an id2label.
        numbered = all(isinstance(key, int) for key in given)
        for names in (from_index, to_index) if numbered else (to_index, from_index):
            if names.keys() == indices:
                return in_index_order([names[str(at)] for at in range(len(given))])
    if isinstance(given, list | tuple) and all(isinstance(name, str | int) for name in given):
        return [str(name) for name in given]
    return None


def natural(name: str) -> list[Any]:
    """Return a key that sorts the numbers in names by their values."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))]


def output_names(
    given: Classes, own: Sequence[str] | None = None, order: ClassOrder | None = None
) -> tuple[list[str], list[str]]:
    """Return the names in the order of the outputs, and notes on that order for the user.

    `own` is what the weights' file calls its outputs.
    """
    if isinstance(given, Mapping) and all(isinstance(at, int) for at in given.values()):
        if names := in_index_order(given):
            given, order = names, order or "outputs"
        else:
            given = {str(number): str(name) for name, number in given.items()}
    if isinstance(given, Mapping):
        keys = sorted(map(str, given), key=natural)
        named = {str(key): _spelt(name) for key, name in given.items()}
        listed = [named[key] for key in keys]
    else:
        keys, listed = None, [_spelt(name) for name in given]
    if own and all(re.fullmatch(r"LABEL_\d+", name) for name in own):
        own = None  # transformers gives these to any model, so they tell nothing.
    if own and len(listed) == 1 and listed[0] in own:
        return list(own), []
    if own and (names := _through(own, keys, listed, order)):
        reordered = "The classes are put in the order that the weights' file gives them."
        return names, [reordered] * (names != listed)
    return _by_folder(keys, listed, order) if keys else (_as_listed(listed, order), [])


def _through(
    own: Sequence[str], keys: list[str] | None, listed: list[str], order: ClassOrder | None
) -> list[str] | None:
    """Return the given names in the order of the file's `own`, or None if those tell no order."""
    for likeness in (_spelt, _loosely):
        for labels in (listed, keys or []):
            names = dict(zip(map(likeness, labels), listed, strict=False))
            if len(names) == len(labels) and all(likeness(name) in names for name in own):
                return [names[likeness(name)] for name in own]
    if len(own) != len(listed):
        return None
    if all(name.isdecimal() for name in own):
        by_number = {tuple(natural(name)[1::2]): name for name in listed}
        if all((int(name),) in by_number for name in own):
            return [by_number[int(name),] for name in own]
    for name, other in zip(listed, own, strict=True):
        if _loosely(name) != _loosely(other) and _loosely(name) in map(_loosely, own):
            raise InvalidSettings(
                f"The classes have {name!r} where the weights' file has {other!r}, and not all of "
                "its names. Leave the classes out, or give JSON from its names to yours."
            )
    folders = sorted(own, key=natural)
    if order is None and folders != list(own) == sorted(own):
        raise _ambiguous(own, folders)
    names = dict(zip(folders if order == "folders" else own, listed, strict=True))
    return [names[name] for name in own]


def _as_listed(names: list[str], order: ClassOrder | None) -> list[str]:
    if order is None and names == sorted(names, key=natural) != sorted(names):
        raise _ambiguous(sorted(names), names)
    if order == "folders" and not all(re.search(r"\d", name) for name in names):
        raise InvalidSettings(
            "The list does not say which number each class's folder has. Put it before each name."
        )
    return sorted(names) if order == "folders" else names


def _by_folder(
    keys: list[str], listed: list[str], order: ClassOrder | None
) -> tuple[list[str], list[str]]:
    if order == "folders":
        return [name for _, name in sorted(zip(keys, listed, strict=True))], []
    if order == "outputs" or keys == sorted(keys):
        return listed, []
    if keys != [str(at) for at in range(len(keys))]:
        raise _ambiguous(sorted(keys), keys)
    return listed, [
        "The classes' numbers are taken for those of the outputs. If they name folders that "
        "training sorted as text (0, 1, 10, 11, 2…), import it with `--class-order folders`."
    ]


def _ambiguous(as_text: Sequence[str], by_number: Sequence[str]) -> InvalidSettings:
    at, (one, other) = next(
        (at, pair)
        for at, pair in enumerate(zip(as_text, by_number, strict=True))
        if pair[0] != pair[1]
    )
    return InvalidSettings(
        f"The classes can be in two orders. In place {at + 1}, numbered folders that are sorted as "
        f"text, as ImageFolder does it, have {one!r}, and in the order of their numbers {other!r}. "
        "Give `--class-order folders` if your classes follow such folders' numbers, or "
        "`--class-order outputs` if they are in the order of the model's outputs."
    )


def _spelt(name: Any) -> str:
    return normalize("NFC", str(name).strip())


def _loosely(name: str) -> str:
    """Return a key that ignores case, separators and leading zeros."""
    return str(natural(re.sub(r"[\s_-]+", " ", _spelt(name).casefold())))
