"""Works out whether the folders above an image give its class, its side of a split, or nothing.

A side of a split is `train`, `val` or `test`.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from l3.errors import InvalidDataset

TRAIN, VAL, TEST = "train", "val", "test"
_SIDES = {
    **dict.fromkeys(["train", "training", "trainset", "traindata", "trainval"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation", "valset", "validate", "validating"], VAL),
    **dict.fromkeys(["eval", "evaluation", "dev"], VAL),
    **dict.fromkeys(["test", "testing", "testset", "testdata", "holdout", "heldout"], TEST),
}
_PLAIN_WORDS = frozenset(
    {"images", "image", "imgs", "img", "data", "dataset", "set", "files", "v"}
    | {"photos", "pictures", "pics", "frames", "samples"}
)
_NO_LABEL = re.compile(
    r"_*((no|without|to)[ _-]?labels?|(un|not?[ _-]?)(labell?ed|tagged|annotated)|unsorted)"
    r"([ _-]?(images|imgs|data))?_*",
    re.IGNORECASE,
)
_SERIAL = re.compile(
    r"(?<![a-z])(batch|part|chunk|shard|clip|video|vid|seq|sequence|take|session|run|images?|imgs?"
    r"|frames?|day|fold|patient|subject|cam|camera|scene|track|episode|trial|recording|scan|slide"
    r"|plate|series|folder|set)[ _-]*\d|(?<!\d)(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d"
    r"|(?-i:^[1-9]\d\d[A-Z_]{5}$)",  # A camera's own folders, such as 100CANON.
    re.IGNORECASE,
)


def words_of(name: str) -> list[str]:
    """Split a name into words, so that `trainLabels_v2` gives train, labels and v."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def side_in(name: str) -> str:
    """Return the side of a split that a word in the name stands for, or `""`."""
    sides = {_SIDES[word] for word in words_of(name) if word in _SIDES}
    return sides.pop() if len(sides) == 1 else ""


def side_named(name: str) -> str:
    """Return the side that a whole name stands for. `train_images` has one, `test_tube` none."""
    return side_in(name) if _PLAIN_WORDS.issuperset(_other_words(name)) else ""


def means_no_label(name: str) -> bool:
    """Whether a folder or a cell is named as labelling tools name the unlabelled images."""
    return bool(_NO_LABEL.fullmatch(name))


def minus_one_is_a_class(names: Iterable[str]) -> bool:
    """Whether -1 is a class, which it is if the only other class is 1 or another is negative."""
    others = set(names) - {"", "-1"}
    return others == {"1"} or any(re.match(r"-[\d.]+$", name) for name in others)


def are_serial(names: Iterable[str]) -> bool:
    """Whether folders are named as batches, clips or days, which say nothing of a class."""
    return all(_SERIAL.search(name) for name in names if name)


def same_grouping(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two labellings differ only in their names, on the images that both label."""
    pairs = {pair for pair in zip(first, second, strict=True) if all(pair)}
    return len(pairs) == len({one for one, _ in pairs}) == len({other for _, other in pairs})


def short_list(names: Iterable[str], most: int = 4) -> str:
    """Join the first few distinct names, for a message."""
    distinct = sorted(set(names) - {""})
    more = f" and {len(distinct) - most:,} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + more


@dataclass(frozen=True)
class _FolderRole:
    side: str = ""
    names: tuple[str, ...] = ()
    """The folders that could be classes, outermost first."""


class Folders:
    """The tree of folders above a dataset's images."""

    def __init__(self, images: Sequence[str], class_level: int | None = None) -> None:
        self._images = images
        self._parents = [posixpath.dirname(name) for name in images]
        self._class_level = class_level
        self._children: dict[str, set[str]] = defaultdict(set)
        for folder in set(self._parents):
            while folder:
                folder, name = posixpath.split(folder)
                self._children[folder].add(name)

    @cached_property
    def sides(self) -> list[str]:
        """Each image's side, if it lies under a folder such as `train` or `test`."""
        return [self._places[folder].side for folder in self._parents]

    def classes(self) -> list[str]:
        """Return each image's class, or `""`. Raise if two levels of folders could be classes."""
        paths = [self._places[folder].names for folder in self._parents]
        levels = [
            [path[level] if level < len(path) else "" for path in paths]
            for level in range(max(map(len, paths), default=0))
        ]
        if self._class_level and self._class_level > len(levels) > 1:
            raise InvalidDataset(
                f"--class-level is {self._class_level}, and the images lie under {len(levels)} "
                "levels of folders that could be classes."
            )
        if not levels:
            return [""] * len(paths)
        is_given = self._class_level and len(levels) > 1
        chosen = levels[(self._class_level or 1) - 1] if is_given else _only_level(levels)
        if not is_given and self._are_images_and_twins(chosen):
            return [""] * len(paths)
        unlabelled = set(filter(means_no_label, set(chosen))) | self._placeholders(chosen)
        if not minus_one_is_a_class(set(chosen) - unlabelled):
            unlabelled.add("-1")
        return ["" if name in unlabelled else name for name in chosen]

    def _are_images_and_twins(self, classes: list[str]) -> bool:
        """Whether the folders beside `images/` only repeat its file names, as depth maps do."""
        if "images" not in map(str.lower, set(classes)):
            return False
        stems: dict[bool, set[str]] = defaultdict(set)
        for name, own in zip(self._images, classes, strict=True):
            if own:
                stems[own.lower() == "images"].add(posixpath.basename(name).rpartition(".")[0])
        return bool(stems[False]) and stems[False] <= stems[True]

    def sides_beside(self, classes: Sequence[str]) -> list[str]:
        """Return the sides, given the classes. A `test` folder that is not a class is a side."""
        named = {
            folder: [name for name in place.names if side_named(name) in (VAL, TEST)]
            for folder, place in self._places.items()
        }
        known = set(classes)
        return [
            side or next((side_named(name) for name in named[folder] if name not in known), "")
            for side, folder in zip(self.sides, self._parents, strict=True)
        ]

    def _placeholders(self, classes: list[str]) -> set[str]:
        """Find a single dummy class folder such as `test/unknown/`, which data loaders require."""
        pairs = {pair for pair in zip(self.sides, classes, strict=True) if pair[1]}
        tested = {name for side, name in pairs if side == TEST}
        others = {name for side, name in pairs if side != TEST}
        return tested - others if len(tested) == 1 and len(others) > 1 else set()

    @cached_property
    def _places(self) -> dict[str, _FolderRole]:
        # The folders that hold all the others mean nothing, even if they hold a cover picture.
        leaves = [folder for folder in set(self._parents) if folder not in self._children]
        wrapper = posixpath.commonpath(leaves)
        places = dict.fromkeys(self._parents, _FolderRole())
        pending = [(wrapper, _FolderRole())]
        while pending:
            folder, place = pending.pop()
            places[folder] = place
            for name, (side, is_class) in self._roles(folder, place).items():
                names = (*place.names, name.strip()) if is_class else place.names
                pending.append(
                    (posixpath.join(folder, name), _FolderRole(side or place.side, names))
                )
        return places

    def _roles(self, folder: str, above: _FolderRole) -> dict[str, tuple[str, bool]]:
        """Return each subfolder's side of the split, and whether it could be a class."""
        names = self._children.get(folder, set())
        inner = {name: self._children.get(posixpath.join(folder, name), set()) for name in names}
        # `seg_train` and `seg_test` are a split, but `train_station` and `test_tube` are not.
        alike: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for name in filter(side_in, names):
            alike[_other_words(name)].add(side_in(name))
        sides = {n: side_in(n) if len(alike[_other_words(n)]) > 1 else side_named(n) for n in names}
        if _are_parts(inner):
            sides = {name: side_in(name) or TRAIN for name in names}
        elif len(set(sides.values()) - {""}) > 1:
            # Beside `train` and `val`, `test_hard` is a side too.
            sides = {name: side_in(name) for name in names}
        plain = {n for n in names if n.lower() in _PLAIN_WORDS or n == posixpath.basename(folder)}
        others = {name for name in names if not (sides[name] or name in plain)}
        has_split = len(set(sides.values()) - {""}) > 1
        inside = {name for split in names - others for name in inner[split]}

        def role(name: str) -> tuple[str, bool]:
            if name in others:
                # Beside `train` and `test`, `extra` is a third part, unless they also contain it.
                return "", not (has_split and len(others) <= 2) or name in inside
            if above.side and (others or self._is_class_elsewhere(folder, name)):
                return "", True  # The class `train` in the folder `val`.
            if has_split or not others or (inner[name] and inner[name] & others):
                return sides[name], False
            if inner[name] and not any(inner[other] for other in others):
                return sides[name], False
            # `train` is a class beside `truck`, and so is `test` beside `control` alone.
            if sides[name] in (VAL, TEST) and len(others) > 1 and not self._class_level:
                return sides[name], False
            return "", True

        return {name: role(name) for name in names}

    def _is_class_elsewhere(self, folder: str, name: str) -> bool:
        parent, own = posixpath.split(folder)
        if name == own:
            return False  # An archive has been unpacked into a folder of its own name.
        beside = (self._children.get(posixpath.join(parent, n), ()) for n in self._children[parent])
        return any(
            name in names and not all(side_named(n) or n.lower() in _PLAIN_WORDS for n in names)
            for names in beside
        )


def _other_words(name: str) -> tuple[str, ...]:
    return tuple(word for word in words_of(name) if word not in _SIDES)


def _are_parts(inner: dict[str, set[str]]) -> bool:
    """Whether folders that hold the same classes form a split, as `rps` and `rps-test` do."""
    held_out = [name for name in inner if side_in(name) in (VAL, TEST)]
    if not held_out or len(inner) < 2:
        return False
    shared = set.intersection(*inner.values())
    stems = {frozenset(_other_words(name)) - _PLAIN_WORDS for name in held_out}
    return (len(shared) > 1 and not are_serial(shared)) and all(
        side_in(name) or frozenset(_other_words(name)) - _PLAIN_WORDS in stems for name in inner
    )


def _only_level(levels: list[list[str]]) -> list[str]:
    """Return the one level of folders that holds classes, ignoring clips, days and repeats."""
    labelled = sum(map(bool, levels[0]))
    found: dict[int, list[str]] = {}
    for number, names in enumerate(levels):
        distinct = set(names) - {""}
        if len(distinct) < 2 or 2 * sum(map(bool, names)) <= labelled or are_serial(distinct):
            continue
        if any(same_grouping(names, outer) for outer in found.values()):
            continue
        # Numbered folders that each lie in one class are its clips or its patients.
        is_numbered = all(re.search(r"\d", name) for name in distinct)
        nested = {pair for pair in zip(levels[number - 1], names, strict=True) if pair[1]}
        if not (found and is_numbered and len(nested) == len(distinct)):
            found[number + 1] = names
    if len(found) > 1:
        readings = " or ".join(
            f"{short_list(names)} (--class-level {level})" for level, names in found.items()
        )
        raise InvalidDataset(
            f"The folders are nested, so the classes may be {readings}. Say which."
        )
    return next(iter(found.values()), levels[0])
