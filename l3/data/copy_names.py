"""What file names say about augmented copies, which may look quite unlike their original."""

import re
from collections import defaultdict
from collections.abc import Sequence

_MAX_COPIES = 64
_EXTENSION = r"[._](?:jpe?g|png|bmp|tiff?|webp)"
_CHANGE = (
    r"(?:aug(?:ment(?:ed|ation)?)?|[hv]?flip(?:ped)?(?:[-_]?(?:lr|ud|[hv]|horizontal|vertical))?"
    r"|mirror(?:ed)?|rot(?:ated?|ation)?|crop(?:ped)?|resized?|zoom(?:ed)?|shift(?:ed)?"
    r"|shear(?:ed)?|blur(?:red)?|nois[ey]|bright(?:ness|ened|er)?|contrast|jitter(?:ed)?"
    r"|copy|orig(?:inal)?)(?:[-_ ]{0,2}\(?\d+(?:\.\d+)?\)?){0,2}"
)
_ROBOFLOW = re.compile(rf"(.+?)(?:{_EXTENSION})?[.-]rf[.-][0-9a-f]{{6,}}.*", re.I)
_AUGMENTOR = re.compile(rf".*?_original_(.+?){_EXTENSION}_[0-9a-f-]{{36}}", re.I)
_SUFFIX = re.compile(rf"(.*?[^-_ .])(?:{_EXTENSION})?[-_ .]+{_CHANGE}(?:[-_ .].*)?", re.I)
_AUG_PREFIX = re.compile(r"aug(?:mented)?[-_]?(?:\d+[-_])?(.*[a-z].*)", re.I)
_PREFIX = re.compile(rf"(?:{_CHANGE}?[-_])+?(?=(.+))", re.I)
_NUMBERED = re.compile(r"(.+?)(?:_0_\d+|_\d{1,2})")


def originals(names: Sequence[str]) -> list[str]:
    """For each file, the name of the picture that it was made from, with no folder or extension."""
    stems = [_stem(name) for name in names]
    present = set(stems)

    def original(stem: str) -> str:
        for pattern in (_ROBOFLOW, _AUGMENTOR, _SUFFIX, _AUG_PREFIX):
            if match := pattern.fullmatch(stem):
                return match[1]
        # These marks are common in other names too, so they count only beside their original.
        for match in (_PREFIX.match(stem), _NUMBERED.fullmatch(stem)):
            if match and match[1] in present:
                return match[1]
        return stem

    return [original(stem) for stem in stems]


def named_copies(
    names: Sequence[str], made_from: list[str], sides: Sequence[str]
) -> list[list[int]]:
    """The sets of files that are one picture by their names. `sides` are their split folders."""
    copied = {stem for name, stem in zip(names, made_from, strict=True) if stem != _stem(name)}
    namesakes = defaultdict(list)
    for row, stem in enumerate(made_from):
        if stem in copied:
            namesakes[stem].append(row)
    pictures: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for stem, rows in namesakes.items():
        # Many datasets have a 1.jpg in each class folder, or on each side of their split.
        places = {(sides[r], _stem(names[r]) == stem, _folder(names[r])) for r in rows}
        kinds = {place[:2] for place in places}
        by_folder = len(places) > len(kinds)
        by_side = sum(is_original for _, is_original in kinds) > 1
        for row in rows:
            pictures[stem, _folder(names[row]) * by_folder, sides[row] * by_side].append(row)
    # A name that very many files share, as in cat_aug_17.jpg, is that of a class.
    most = min(_MAX_COPIES, max(len(names) // 5, 4))
    return [rows for rows in pictures.values() if 1 < len(rows) <= most]


def _stem(name: str) -> str:
    return name.rpartition("/")[2].rsplit(".", 1)[0]


def _folder(name: str) -> str:
    return name.rpartition("/")[0].rpartition("/")[2]
