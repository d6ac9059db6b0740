"""Unpacks and checks a dataset, in a process of its own, which a bad file cannot take us with."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from l3.data.archive import unpack
from l3.data.dataset import Dataset
from l3.progress import Progress


@dataclass(frozen=True)
class Ingest:
    archive: Path | None
    root: Path
    index: Path


def run(work: Ingest, progress: Progress) -> dict[str, Any]:
    if work.archive:
        progress("Unpacking", 0, 1)
        unpack(work.archive, work.root)
    dataset = Dataset.scan(work.root, progress)
    dataset.save_index(work.index)
    return {
        "samples": len(dataset),
        "digest": dataset.digest,
        "columns": dataset.columns,
        "labelled": dataset.labelled,
        "has_own_masks": dataset.has_own_masks,
        "feature_width": dataset.index.feature_width,
        "questions": len(dataset.questions or ()),
        "absent_questions": dataset.index.absent_questions,
    }
