"""Reads labels from a small file beside each image, such as WebDataset's .cls and .json."""

import json
import posixpath
from collections.abc import Iterator
from typing import Any

from l3.data.formats.layout import Layout
from l3.data.formats.tables import Table, open_text, table_of
from l3.errors import InvalidDataset

BOOKKEEPING = frozenset(
    {"key", "__key__", "url", "__url__", "status", "error_message", "sha256", "exif", "caption"}
    | {"width", "height", "original_width", "original_height", "file_name", "filename"}
)
"""The fields that downloaders such as img2dataset record about a file."""


def read_sidecars(layout: Layout) -> Table | None:
    """Read the sidecar files as one table, whose `file_name` is relative to the dataset's root."""
    beside = {name for name in layout.others if name.endswith((".cls", ".json"))}
    if not beside:
        return None
    stems = {image: _key_of(image, beside) for image in layout.images}
    # A few annotations among many images are some other program's.
    has_json = 2 * sum(f"{stem}.json" in beside for stem in stems.values()) > len(stems)

    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        for row, (image, stem) in enumerate(stems.items(), 1):
            record = (
                _json_of(layout, f"{stem}.json") if has_json and f"{stem}.json" in beside else {}
            )
            if f"{stem}.cls" in beside:
                with open_text(layout.root / f"{stem}.cls", f"{stem}.cls") as file:
                    label = file.read().strip()
                record.setdefault("label", None if label == "-1" else label)
            yield row, {"file_name": image, **record}

    table = table_of("the files beside the images", records())
    return table if len(table.columns) > 1 else None


def _key_of(image: str, beside: set[str]) -> str:
    """Return an image's name without its extension, which may have parts, as in KEY.image.png."""
    stem, (folder, name) = posixpath.splitext(image)[0], posixpath.split(image)
    is_whole = not beside.isdisjoint((f"{stem}.cls", f"{stem}.json"))
    return stem if is_whole else posixpath.join(folder, name.partition(".")[0])


def _json_of(layout: Layout, name: str) -> dict[str, Any]:
    with open_text(layout.root / name, name) as file:
        text = file.read()
    try:
        record = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidDataset(f"{name} is not JSON: {error}.") from None
    if not isinstance(record, dict):
        return {}
    # Nested records are an annotation tool's or a photo library's, unless they give a label.
    is_nested = any(isinstance(value, dict) for value in record.values())
    if is_nested and not record.keys() & {"label", "question"}:
        return {}
    is_a_download = bool(record.keys() & {"url", "original_width"})
    dropped = BOOKKEEPING if is_a_download else BOOKKEEPING - {"width", "height"}
    return {k: v for k, v in record.items() if k not in dropped and not isinstance(v, dict)}
