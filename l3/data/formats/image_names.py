"""Finds the image that a table's cell names, perhaps with no extension or under a foreign path."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from urllib.parse import unquote

from l3.data.formats.files import is_image

Parts = tuple[str, ...]
_CONVERTED_SUFFIXES = (".npy", ".npz", ".dcm")
_WHOLE = re.compile(r"(\d+)\.0")
_UPLOAD = re.compile(r".*upload/\d+/[0-9a-f]{8}-")
"""The prefix that Label Studio adds to the name of an uploaded file."""


class ImageNames:
    """Looks up images by name. Only listed images match, so no name leads out of the dataset."""

    def __init__(self, images: Sequence[str]) -> None:
        self._images = images
        self._rows = {name: row for row, name in enumerate(images)}
        self._by_ending: dict[int, dict[Parts, list[int]]] = {}

    def knows(self, written: str) -> bool:
        """Whether some image has this name, in any folder."""
        return self._has(written) or ((own := _respelt(written)) != written and self._has(own))

    def _has(self, name: str) -> bool:
        return name in self._rows or bool(self._candidates(_parts(name)[-1:])[0])

    def find(
        self, names: Iterable[str], folder: str, within: Callable[[int], bool] | None = None
    ) -> dict[str, list[int]]:
        """Return the rows that each name in a table in `folder` may refer to, if any.

        A name that is not an exact path matches only the rows for which `within` is true.
        """
        found: dict[str, list[int]] = {}
        inexact: dict[str, tuple[Parts, int]] = {}
        beside = (*filter(None, folded(folder).split("/")), "images")
        for written in names:
            path = posixpath.normpath(posixpath.join(folder, written.replace("\\", "/")))
            if path in self._rows:
                found[written] = [self._rows[path]]
                continue
            own = _respelt(written)
            is_literal = own == written or (self._has(written) and "?" not in written)
            parts = _parts(written if is_literal else own)
            rows = self._by_path.get(_parts(path)) or self._by_path.get((*beside, *parts), [])
            depth = len(parts)
            if not rows:
                rows, depth = self._candidates(parts)
                rows = list(filter(within, rows)) if within else rows
            inexact[written] = parts, depth
            same_type = [row for row in rows if _suffix(self._images[row]) == _suffix(written)]
            found[written] = same_type or rows
        if any(depth < len(parts) for parts, depth in inexact.values()):
            self._drop_namesakes(found, inexact)
        return found

    def _drop_namesakes(
        self, found: dict[str, list[int]], inexact: dict[str, tuple[Parts, int]]
    ) -> None:
        """Stop a missing `bird/1.jpg` from matching `cat/1.jpg`, if other rows' folders match."""
        agreed: set[str] = set()
        for written, rows in found.items():
            parts, depth = inexact.get(written) or (_parts(written), len(written))
            agreed.update(parts[-depth:-1] if rows else ())
        for written, (parts, depth) in inexact.items():
            if depth < len(parts):
                found[written] = [
                    row
                    for row in found[written]
                    if agreed.isdisjoint(
                        (parts[-depth - 1], *self._parts[row][-depth - 1 :][:-depth])
                    )
                ]

    def _candidates(self, parts: Parts) -> tuple[list[int], int]:
        """Return the images whose paths share the longest ending with this, and its length."""
        rows = self._ending(1).get(parts[-1:], [])
        if not rows and parts and parts[-1].isdecimal():
            # A spreadsheet drops the zeros of 00042.
            return self._by_number.get(parts[-1].lstrip("0"), []), 1
        depth = 1
        while rows and depth < len(parts):
            if not (fewer := self._ending(depth + 1).get(parts[-depth - 1 :])):
                break
            rows, depth = fewer, depth + 1
        return rows, depth

    def _ending(self, depth: int) -> dict[Parts, list[int]]:
        if depth not in self._by_ending:
            rows: dict[Parts, list[int]] = defaultdict(list)
            self._by_ending[depth] = rows
            for row, parts in enumerate(self._parts):
                if len(parts) >= depth:
                    rows[parts[-depth:]].append(row)
        return self._by_ending[depth]

    @cached_property
    def _parts(self) -> list[Parts]:
        return [_parts(name) for name in self._images]

    @cached_property
    def _by_path(self) -> dict[Parts, list[int]]:
        rows = defaultdict(list)
        for row, parts in enumerate(self._parts):
            rows[parts].append(row)
        return rows

    @cached_property
    def _by_number(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, parts in enumerate(self._parts):
            if parts[-1].isdecimal():
                rows[parts[-1].lstrip("0")].append(row)
        return rows


def folded(name: str) -> str:
    """Normalise a name's case and accents. Windows ignores case, and macOS decomposes accents."""
    return unicodedata.normalize("NFC", name).casefold()


def _respelt(written: str) -> str:
    """Return the file name behind a URL, a labelling tool's upload, or the id 17 saved as 17.0."""
    if whole := _WHOLE.fullmatch(written):
        return whole[1]
    if "/" not in written:
        return written
    path, _, query = written.partition("?")
    return _UPLOAD.sub("", unquote(query[2:] if query.startswith("d=") else path))


def _parts(name: str) -> Parts:
    """Return a path's folders and its stem, in a normalised spelling."""
    name = folded(name.replace("\\", "/"))
    if is_image(name):
        name = name.rpartition(".")[0]
    if name.endswith(_CONVERTED_SUFFIXES):
        name = name.rpartition(".")[0]
    return tuple(part for part in name.split("/") if part not in ("", ".", ".."))


def _suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()
