"""The `distilled` preset: plan a lesson, teach and audit a student, and remember the outcome."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median
from typing import Self

import numpy as np
import torch
from filelock import FileLock, Timeout
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from l3.core.atomic import write_atomically
from l3.core.hashes import short_hashes, weights_digest
from l3.core.segmenter_spec import Audit
from l3.data.dataset import Dataset
from l3.masks.batches import segment_all
from l3.masks.distil.student import SIDES, Student, StudentSegmenter, student_canvas
from l3.masks.distil.teaching import agreement, teach
from l3.masks.masker import Masker
from l3.workspace import Workspace

REQUIRED_AGREEMENT = 0.8
SLOTS = 16
FEWEST_IMAGES = 40
PAYS_FROM = 600
"""Distinct images. A short lesson costs about as much as SAM on 400."""
LESSONS = {2000: 160, 4000: 500, 8000: 500, 25_600: 1600}
"""Images in a lesson, by those to draw from. A short one loses objects of a rare look."""
RECIPE_VERSION = 1
TAUGHT = "taught_on"

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Lesson:
    taught: list[int]
    audited: list[int]
    steps: int

    @classmethod
    def plan(cls, dataset: Dataset) -> Self | None:
        """A larger dataset repays a longer lesson. Held-out images stay unseen."""
        rows = dataset.by_content(range(len(dataset)), held_out=False)
        if len(rows) < FEWEST_IMAGES:
            return None
        size = min(len(rows), int(np.interp(len(rows), list(LESSONS), list(LESSONS.values()))))
        return cls(rows[size // 5 : size], rows[: size // 5], max(800, 5 * size))


def distil(teacher: Masker, dataset: Dataset, workspace: Workspace) -> Masker:
    """A student of this dataset if it passes its audit, and otherwise the teacher."""
    lesson = Lesson.plan(dataset)
    if lesson is None:
        return teacher
    if workspace.cache is None:
        weights = _teach(teacher, dataset, lesson, workspace)
        audit = _audit(weights, teacher, dataset, lesson.audited, len(lesson.taught), workspace)
    else:
        name = f"{teacher.spec.key}-{RECIPE_VERSION}{dataset.cache_suffix}"
        folder = workspace.cache / "students" / name
        weights, audit = _remembered(folder, teacher, dataset, lesson, workspace)

    teacher.spec = teacher.spec.model_copy(update={"audit": audit})
    if not audit.passed:
        return teacher
    changes = {"preset": "distilled", "student": weights_digest(weights)}
    masker = Masker(teacher.spec.model_copy(update=changes), workspace, weights)
    masker.teacher = teacher
    return masker


def _remembered(
    folder: Path, teacher: Masker, dataset: Dataset, lesson: Lesson, workspace: Workspace
) -> tuple[Weights, Audit]:
    """The outcome is kept for the lesson's images, with the hashes of those that taught."""
    sample = short_hashes(dataset.samples[row].digest for row in lesson.taught + lesson.audited)
    file = folder / f"{hashlib.sha256(sample.tobytes()).hexdigest()[:24]}.safetensors"
    with _only_teacher(file, workspace):
        if not file.exists():
            if inherited := _inherited(folder, teacher, dataset, lesson, workspace):
                tensors, audit = inherited
            else:
                weights, taught = _teach(teacher, dataset, lesson, workspace), len(lesson.taught)
                audit = _audit(weights, teacher, dataset, lesson.audited, taught, workspace)
                tensors = weights | {TAUGHT: torch.from_numpy(sample[:taught])}
            write_atomically(file, save(tensors, {"audit": audit.model_dump_json()}))
    weights, _, audit = _read(file)
    return weights, audit


def _inherited(
    folder: Path, teacher: Masker, dataset: Dataset, lesson: Lesson, workspace: Workspace
) -> tuple[Weights, Audit] | None:
    """The student of an earlier state of this dataset, if it passes a new audit.

    Its masks are cached, so adding or removing some images does not cost all of them again.
    """
    hashes = short_hashes(sample.digest for sample in dataset.samples)
    for file in sorted(folder.glob("*.safetensors"), key=lambda file: -file.stat().st_mtime):
        weights, taught, earlier = _read(file)
        seen = np.isin(hashes, taught.numpy())
        unseen = dataset.by_content(np.flatnonzero(~seen), held_out=False)[: len(lesson.audited)]
        related = seen.sum() >= len(taught) / 2 and not dataset.index.held_out[seen].any()
        related = related and not np.isin(short_hashes(dataset.left_out), taught.numpy()).any()
        if earlier.passed and related and len(unseen) >= FEWEST_IMAGES // 5:
            audit = _audit(weights, teacher, dataset, unseen, len(taught), workspace)
            return (weights | {TAUGHT: taught}, audit) if audit.passed else None
    return None


def _read(file: Path) -> tuple[Weights, Tensor, Audit]:
    weights = load_file(file)
    taught = weights.pop(TAUGHT)
    with safe_open(file, "pt") as saved:
        return weights, taught, Audit.model_validate_json(saved.metadata()["audit"])


def _teach(teacher: Masker, dataset: Dataset, lesson: Lesson, workspace: Workspace) -> Weights:
    from_sam = teacher.extract(dataset, lesson.taught)
    samples = [dataset.samples[row] for row in lesson.taught]
    side = SIDES[median(max(sample.width, sample.height) for sample in samples) > 96]
    images = [student_canvas(dataset.image(row), side).pixels for row in lesson.taught]
    masks = [from_sam(row).largest(2 * SLOTS) for row in lesson.taught]
    slots = min(SLOTS, teacher.spec.max_masks)
    student = teach(torch.stack(images), masks, slots, lesson.steps, workspace)
    return {name: value.cpu().contiguous() for name, value in student.state_dict().items()}


def _audit(
    weights: Weights,
    teacher: Masker,
    dataset: Dataset,
    rows: list[int],
    taught_on: int,
    workspace: Workspace,
) -> Audit:
    from_sam = teacher.extract(dataset, rows)
    with torch.random.fork_rng([]):  # Building a network draws random numbers.
        student = StudentSegmenter(Student.rebuild(weights), workspace.device)
    answers = segment_all(student, rows, dataset.image, workspace.device)
    # An image that the student declines is no agreement: it would save nothing there.
    scores = [0.0 if own is None else agreement(from_sam(row), own) for row, own in answers]
    return Audit(
        agreement=fmean(scores),
        required=REQUIRED_AGREEMENT,
        taught_on=taught_on,
        audited_on=len(rows),
    )


@contextmanager
def _only_teacher(file: Path, workspace: Workspace) -> Iterator[None]:
    """Workers on one dataset must share one student, so one teaches while the others wait."""
    file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(file.with_suffix(".lock"))
    while not lock.is_locked:
        try:
            lock.acquire(timeout=1)
        except Timeout:
            workspace.progress("Waiting for another worker's student", 0, 1)
    try:
        yield
    finally:
        lock.release()
