"""Reads numbers that were typed with their unit, such as 12° or 1,5 mm."""

import re

from l3.data.formats.tables import is_missing, plain_number
from l3.errors import InvalidDataset

_MEASURE = re.compile(
    r"(.*\d)\s*([%°º]|°\s?[CF]|deg(?:rees?)?|rad|[nµμumck]?m|in|ft|px|[mk]?g|lbs?|m?[sl]|km/h|m/s|mph"
    r"|[$€£]|(?<=\s)[mkM]?(?:[VAWNK]|Hz|Pa)|(?<=\s)(?:years?|months?|days?|h|min|kcal|ppm|bar))"
)
_PRICE = re.compile(r"^([$€£])\s*(.+)")


def without_unit(column: str, levels: list[str]) -> list[str]:
    """Return a column's values without their unit, or unchanged if they have none."""
    found = {
        level: _MEASURE.fullmatch(_PRICE.sub(r"\2\1", level))
        for level in levels
        if not is_missing(level)
    }
    measures = {level: own for level, own in found.items() if own and plain_number(own[1])}
    if 2 * len(measures) <= sum(plain_number(level) is None for level in found) or not measures:
        return levels
    if len(units := sorted({own[2] for own in measures.values()})) > 1:
        raise InvalidDataset(
            f"The column {column!r} has both {units[0]} and {units[1]}. Write it in one unit."
        )
    return [plain_number(measures[n][1] if n in measures else n) or n for n in levels]
