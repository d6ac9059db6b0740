"""The `distilled` preset: plan a lesson, teach and audit a student, and remember the outcome."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median
from typing import Self

import torch
from filelock import FileLock, Timeout
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from l3.checkpoint import weights_digest
from l3.data.dataset import Dataset
from l3.segment.batches import segment_all
from l3.segment.look import Look
from l3.segment.spec import Audit
from l3.segment.student import SIDES, StudentSegmenter, student_canvas
from l3.segment.teaching import agreement, teach
from l3.workspace import Workspace

REQUIRED_AGREEMENT = 0.8
SLOTS = 16
FEWEST_IMAGES = 40
PAYS_FROM = 600
"""Distinct images. A short lesson costs about as much as SAM on 400."""
RECIPE_VERSION = 1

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
        size = min(len(rows), max(160, min(len(rows) // 16, 1600)))
        return cls(rows[size // 5 : size], rows[: size // 5], max(800, 5 * size))


def distil(teacher: Look, dataset: Dataset, workspace: Workspace) -> Look:
    """A student of this dataset if it passes its audit, and otherwise the teacher."""
    lesson = Lesson.plan(dataset)
    if lesson is None:
        return teacher
    if workspace.cache is None:
        weights, audit = _teach_and_audit(teacher, dataset, lesson, workspace)
    else:
        digests = [dataset.samples[row].digest for row in lesson.taught + lesson.audited]
        identity = repr((RECIPE_VERSION, teacher.spec.key, lesson.steps, digests))
        name = hashlib.sha256(identity.encode()).hexdigest()[:24]
        file = workspace.cache / "students" / f"{name}.safetensors"
        with _only_teacher(file, workspace):
            if not file.exists():
                weights, audit = _teach_and_audit(teacher, dataset, lesson, workspace)
                partial = file.with_suffix(".partial")
                partial.write_bytes(save(weights, {"audit": audit.model_dump_json()}))
                partial.replace(file)
        with safe_open(file, "pt") as saved:
            weights, audit = load_file(file), Audit.model_validate_json(saved.metadata()["audit"])

    teacher.spec = teacher.spec.model_copy(update={"audit": audit})
    if not audit.passed:
        return teacher
    changes = {"preset": "distilled", "student": weights_digest(weights)}
    look = Look(teacher.spec.model_copy(update=changes), workspace, weights)
    look.teacher = teacher
    return look


def _teach_and_audit(
    teacher: Look, dataset: Dataset, lesson: Lesson, workspace: Workspace
) -> tuple[Weights, Audit]:
    from_sam = teacher.extract(dataset, lesson.taught + lesson.audited)
    samples = [dataset.samples[row] for row in lesson.taught]
    side = SIDES[median(max(sample.width, sample.height) for sample in samples) > 96]
    images = [student_canvas(dataset.image(row), side).pixels for row in lesson.taught]
    masks = [from_sam(row).largest(2 * SLOTS) for row in lesson.taught]
    slots = min(SLOTS, teacher.spec.max_masks)
    student = teach(torch.stack(images), masks, slots, lesson.steps, workspace)

    device = workspace.device
    answers = segment_all(StudentSegmenter(student, device), lesson.audited, dataset.image, device)
    # An image that the student declines is no agreement: it would save nothing there.
    scores = [0.0 if own is None else agreement(from_sam(row), own) for row, own in answers]
    audit = Audit(
        agreement=fmean(scores),
        required=REQUIRED_AGREEMENT,
        taught_on=len(lesson.taught),
        audited_on=len(lesson.audited),
    )
    return {name: value.cpu().contiguous() for name, value in student.state_dict().items()}, audit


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
