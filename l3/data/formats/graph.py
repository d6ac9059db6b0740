"""Reads `graph.json`, a dataset's true graph of causes and effects, which is only for scoring."""

import json
from collections.abc import Collection
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from l3.data.formats.tables import column_name, open_text
from l3.errors import InvalidDataset

Edges = list[list[str]]
"""A list of [cause, effect] pairs."""


def read_graph(path: Path, name: str, columns: Collection[str]) -> Edges:
    with open_text(path, name) as file:
        text = file.read()
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidDataset(f"{name} is not JSON: {error}.") from None
    edges = sorted({(column_name(a), column_name(b)) for a, b in _pairs(document, name)})
    order: TopologicalSorter[str] = TopologicalSorter()
    for cause, effect in edges:
        order.add(effect, cause)
        for factor in {cause, effect}.difference(columns):
            raise InvalidDataset(
                f"{name} names {factor!r}, which is not a label column. The columns are: "
                f"{', '.join(columns)}."
            )
    try:
        order.prepare()
    except CycleError as error:
        cycle = " → ".join(error.args[1])
        raise InvalidDataset(f"{name} has the cycle {cycle}. Remove one of its edges.") from None
    return [list(edge) for edge in edges]


def _pairs(document: object, name: str) -> list[tuple[str, str]]:
    match document:
        case {"edges": list(edges)} | {"links": list(edges)} | list(edges):
            pass
        case _:
            edges = [None]
    pairs = []
    for edge in edges:
        match edge:
            case [str(cause), str(effect)] | {"source": str(cause), "target": str(effect)}:
                pairs.append((cause, effect))
            case _:
                raise InvalidDataset(f'{name} must be like {{"edges": [["cause", "effect"]]}}.')
    return pairs
