"""What a scan found out about a dataset's labels, and which files it passed over."""

import posixpath
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from l3.data.formats.graph import Edges
from l3.data.labelling.class_source import Classes, Column
from l3.data.questions import Question


@dataclass
class Labelling:
    """A dataset's labels as text. Each per-image list follows the layout's images, or is empty."""

    columns: dict[str, Column] = field(default_factory=dict)
    classes: Classes | None = None
    groups: list[str] = field(default_factory=list)
    held_out: list[str] = field(default_factory=list)
    sides: list[str] = field(default_factory=list)
    """Each image's side of the split: `train`, `val`, `test`, or `""` if nothing says."""
    split_columns: list[str] = field(default_factory=list)
    graph: Edges | None = None
    questions: list[Question] = field(default_factory=list)
    absent_questions: int = 0
    passed_over: list[tuple[str, str]] = field(default_factory=list)
    """What was not read, each with the reason."""
    fault: str | None = None
    """Why no labels could be read. The images can still be used to adapt and to predict."""
    class_fault: str | None = None
    question_fault: str | None = None


def unread_files(names: Iterable[str]) -> list[tuple[str, str]]:
    """Describe the files that were not read, grouped by extension, each group with the reason."""
    examples: dict[str, list[str]] = {}
    counts: Counter[str] = Counter()
    for name in names:
        counts[suffix := posixpath.splitext(name)[1].lower()] += 1
        if counts[suffix] <= 3:
            examples.setdefault(suffix, []).append(name)
    return [
        (
            ", ".join(examples[suffix])
            if count <= 3
            else f"{count:,} {suffix or 'other'} files such as {examples[suffix][0]}",
            "not an image or a label table that l3 reads",
        )
        for suffix, count in counts.most_common(50)
    ]
