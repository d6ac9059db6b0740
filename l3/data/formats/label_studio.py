"""Flattens Label Studio's full JSON export into the rows of a label table."""

from collections.abc import Iterator
from typing import Any

Record = dict[str, Any]
_WHOLE_IMAGE_CONTROLS = ("choices", "number", "rating")


def is_export(records: list[Record]) -> bool:
    """Whether JSON records are Label Studio's, which have `data` and a list of `annotations`."""
    return all(
        isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)
        for record in records
    )


def flattened(records: list[Record]) -> Iterator[Record]:
    """Yield a row for each annotation, so that annotators who disagree show up as a conflict.

    An annotation that is marked as ground truth overrides the image's others. Skipped
    annotations, drafts and a model's predictions are not labels.
    """
    for record in records:
        finished = [own for own in _objects(record["annotations"]) if not own.get("was_cancelled")]
        for annotation in [own for own in finished if own.get("ground_truth")] or finished or [{}]:
            yield record["data"] | _labels_of(annotation)


def _labels_of(annotation: Record) -> Record:
    """Return the value of each control that labels the whole image, by the control's name."""
    labels = {}
    for result in _objects(annotation.get("result")):
        match result:
            # A choice that belongs to one region also has that region's geometry.
            case {"from_name": str(name), "type": str(kind), "value": dict(value)} if (
                kind in _WHOLE_IMAGE_CONTROLS and value.keys() == {kind}
            ):
                given = value[kind]
                is_single = isinstance(given, list) and len(given) < 2
                labels[name] = next(iter(given), None) if is_single else given
    return labels


def _objects(value: Any) -> list[Record]:
    return [own for own in value if isinstance(own, dict)] if isinstance(value, list) else []
