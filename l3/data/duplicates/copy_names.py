"""Finds augmented copies by their file names, since they may look quite unlike their original."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

_MAX_COPIES = 64
_MAX_GUESSED = 24
_EXTENSION = r"[._](?:jpe?g|png|bmp|tiff?|webp)"
_CHANGE = (
    r"(?:aug(?:ment(?:ed|ation)?)?|[hv]?flip(?:ped)?(?:[-_]?(?:lr|ud|[hv]|horizontal|vertical))?"
    r"|mirror(?:ed)?|rot(?:ated?|ation)?|crop(?:ped)?|resized?|zoom(?:ed)?|shift(?:ed)?"
    r"|shear(?:ed)?|blur(?:red)?|nois[ey]|bright(?:ness|ened|er)?|contrast|jitter(?:ed)?"
    r"|copy|orig(?:inal)?)(?:[-_ ]{0,2}\(?\d+(?:\.\d+)?\)?){0,2}"
)
_ROBOFLOW = re.compile(rf"(.+?)(?:{_EXTENSION})*[.-]rf[.-][0-9a-f]{{6,}}.*", re.I)
_AUGMENTOR = re.compile(rf".*?_original_(.+?){_EXTENSION}_[0-9a-f-]{{36}}", re.I)
_SUFFIX = re.compile(rf"(.*?[^-_ .])(?:{_EXTENSION})?[-_ .]+{_CHANGE}(?:[-_ .].*)?", re.I)
_AUG_PREFIX = re.compile(r"aug(?:mented)?[-_]?(?:\d+[-_])?(.*[a-z].*)", re.I)
_PREFIX = re.compile(rf"{_CHANGE}[-_]", re.I)
_KERAS = re.compile(r"(aug[a-z]*_\d+)_\d+", re.I)
_MARK = re.compile(
    r"(?:_0_\d+|[-_]\d{1,2}| ?\(\d{1,2}\)|[-_][a-z]{1,8}\d{0,3}|_\d+[a-z]+|aug\d*)$", re.I
)


def named_copies(names: Sequence[str], sides: Sequence[str]) -> tuple[list[list[int]], list[str]]:
    """Return the sets of files whose names mark them as copies, and each file's original name.

    `sides` gives each file's side of the split. An original name has no folder or extension.
    """
    stems = [_stem(name) for name in names]
    present = set(stems)
    made_from = [_original(stem, present) for stem in stems]
    in_folder = Counter(name.rpartition("/")[0] for name in names)

    def is_one_picture(rows: list[int]) -> bool:
        if any(_ROBOFLOW.fullmatch(stems[row]) or _AUGMENTOR.fullmatch(stems[row]) for row in rows):
            return len(rows) <= min(_MAX_COPIES, len(names) // 2)
        # A name that many files share, as in apple_rot_17.jpg, is that of a class or a video.
        beside = sum(in_folder[path] for path in {names[row].rpartition("/")[0] for row in rows})
        return len(rows) <= min(_MAX_GUESSED, max(beside // 2, 2))

    sets = []
    for rows in _by_original(names, stems, made_from, sides):
        if len(rows) > 1 and is_one_picture(rows):
            sets.append(rows)
        elif len(rows) > 1:
            for row in rows:
                made_from[row] = stems[row]
    return sets, made_from


def _original(stem: str, present: set[str]) -> str:
    for pattern in (_ROBOFLOW, _AUGMENTOR, _SUFFIX, _AUG_PREFIX, _KERAS):
        if match := pattern.fullmatch(stem):
            return match[1]
    # These marks are common in other names too, so they count only beside their original.
    if (mark := _MARK.search(stem)) and stem[: mark.start()] in present:
        return stem[: mark.start()]
    if _PREFIX.match(stem):
        endings = (stem[mark.end() :] for mark in re.finditer("[-_]", stem))
        return next((ending for ending in endings if ending in present), stem)
    return stem


def _by_original(
    names: Sequence[str], stems: list[str], made_from: list[str], sides: Sequence[str]
) -> Iterator[list[int]]:
    """Yield the files that derive from one original name, for each name that has a copy."""
    copied = {original for stem, original in zip(stems, made_from, strict=True) if original != stem}
    by_name = defaultdict(list)
    for row, original in enumerate(made_from):
        if original in copied:
            by_name[original].append(row)
    for original, rows in by_name.items():
        # Many datasets have a 1.jpg in each class folder, or on each side of their split.
        places = {(sides[row], stems[row] == original, _folder(names[row])) for row in rows}
        kinds = {place[:2] for place in places}
        by_folder = len(places) > len(kinds)
        by_side = sum(is_original for _, is_original in kinds) > 1
        pictures = defaultdict(list)
        for row in rows:
            pictures[_folder(names[row]) * by_folder, sides[row] * by_side].append(row)
        yield from pictures.values()


def _stem(name: str) -> str:
    return name.rpartition("/")[2].rsplit(".", 1)[0]


def _folder(name: str) -> str:
    return name.rpartition("/")[0].rpartition("/")[2]
