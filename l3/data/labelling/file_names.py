"""Reads the labels of the public datasets that keep them in file names, such as Pendulum."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from l3.data.formats.graph import Edges


@dataclass(frozen=True)
class NamedSet:
    """A public dataset's file name pattern and its true graph."""

    pattern: str
    edges: Edges


_SHADOW = (
    r"(?P<shape>[A-Za-z]+)_(?P<colour>.+?)_Size_(?P<size>.+?)_LightPosition_(?P<light_position>.+?)"
    r"_LightColor_(?P<light_colour>.+?)_ShadowArea_(?P<shadow_area>.+?)"
    r"_FloorColor_(?P<floor_colour>.+?)"
)
_SHADOW_EDGES = [
    ["light_colour", "floor_colour"],
    ["light_position", "shadow_area"],
    ["shape", "shadow_area"],
    ["size", "shadow_area"],
]
SETS = {
    # Its names would also pass for Sunlight's, so it comes first.
    "Shadow-Pointlight": NamedSet(
        _SHADOW + r"_Brightest_X_(?P<brightest_point>.+?)_Y_.+",
        [["light_position", "brightest_point"], *_SHADOW_EDGES],
    ),
    "Shadow-Sunlight": NamedSet(_SHADOW, _SHADOW_EDGES),
    # These two differ in their second number: a light's angle from 60, or a height below 10.
    "Pendulum": NamedSet(
        r"a_(?P<angle>-?\d+)_(?P<light>[6-9]\d|1\d\d)_(?P<shadow_length>-?\d+)"
        r"_(?P<shadow_position>-?\d+)",
        [[c, e] for c in ("angle", "light") for e in ("shadow_length", "shadow_position")],
    ),
    "Flow": NamedSet(
        r"a_(?P<ball>\d+)_(?P<height>\d)_(?P<flow>\d+)_(?P<hole>\d+)",
        [["ball", "height"], ["height", "flow"], ["hole", "flow"]],
    ),
}
_RESPELT = {"Ocrahedron": "Octahedron"}


def labels_in_names(images: Sequence[str]) -> tuple[dict[str, list[str]], Edges | None]:
    """Return the label columns and the true graph, if most names match one known dataset.

    Images with the same name show the same scene, in any folder, so the name is their `group`.
    """
    stems = [posixpath.basename(image).rpartition(".")[0] for image in images]
    for known in SETS.values():
        pattern = re.compile(known.pattern, re.ASCII)
        found = [pattern.fullmatch(stem) for stem in stems]
        if 2 * sum(map(bool, found)) > len(found):
            columns = {
                name: [_RESPELT.get(match[name], match[name]) if match else "" for match in found]
                for name in pattern.groupindex
            }
            return columns | {"group": stems}, sorted(known.edges)
    return {}, None
