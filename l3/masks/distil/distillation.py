"""The `distilled` preset trains a student on SAM's masks, audits it, and caches the result.

The audit compares the student's masks with SAM's on images that it was not trained on.
"""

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
from l3.core.cache import holding
from l3.core.eviction import mark_used
from l3.core.hashes import short_hashes, weights_digest
from l3.core.segmenter_spec import Audit
from l3.data.dataset import Dataset
from l3.masks.batches import segment_all
from l3.masks.distil.student import SIDES, Student, StudentSegmenter, student_canvas
from l3.masks.distil.training import agreement, train_student
from l3.masks.masker import Masker
from l3.workspace import Workspace

REQUIRED_AGREEMENT = 0.8
SLOTS = 16
FEWEST_IMAGES = 40
AUTO_DISTILS_FROM = 600
"""`auto` distils from this many distinct images.

A short training costs about as much as SAM on 400.
"""
SAMPLE_SIZES = {2000: 160, 4000: 500, 8000: 500, 25_600: 1600}
"""This maps a dataset's size to the number of its images that SAM segments for a student.

A student of a small sample misses objects that look unusual.
"""
RECIPE_VERSION = 1
TRAINED_ON = "taught_on"

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class DistillationPlan:
    """A plan names the rows to train a student on, the rows to audit it on, and the steps."""

    trained: list[int]
    audited: list[int]
    steps: int

    @classmethod
    def for_dataset(cls, dataset: Dataset) -> Self | None:
        """Plan more training for a larger dataset, and none for a tiny one.

        Held-out images are not used.
        """
        rows = dataset.by_content(range(len(dataset)), held_out=False)
        if len(rows) < FEWEST_IMAGES:
            return None
        size = min(
            len(rows), int(np.interp(len(rows), list(SAMPLE_SIZES), list(SAMPLE_SIZES.values())))
        )
        return cls(rows[size // 5 : size], rows[: size // 5], max(800, 5 * size))


def distil(teacher: Masker, dataset: Dataset, workspace: Workspace) -> Masker:
    """Return a student for this dataset if it passes its audit, and otherwise the teacher."""
    plan = DistillationPlan.for_dataset(dataset)
    if plan is None:
        return teacher
    if workspace.cache is None:
        weights = _train(teacher, dataset, plan, workspace)
        audit = _audit(weights, teacher, dataset, plan.audited, len(plan.trained), workspace)
    else:
        name = f"{teacher.spec.key}-{RECIPE_VERSION}{dataset.cache_suffix}"
        folder = workspace.cache / "students" / name
        weights, audit = _cached_student(folder, teacher, dataset, plan, workspace)

    teacher.spec = teacher.spec.model_copy(update={"audit": audit})
    if not audit.passed:
        return teacher
    changes = {"preset": "distilled", "student": weights_digest(weights)}
    masker = Masker(teacher.spec.model_copy(update=changes), workspace, weights)
    masker.teacher = teacher
    return masker


def _cached_student(
    folder: Path, teacher: Masker, dataset: Dataset, plan: DistillationPlan, workspace: Workspace
) -> tuple[Weights, Audit]:
    """Return the student and audit for the plan's images, from the cache if they are there.

    The file also keeps the hashes of the images that the student was trained on.
    """
    sample = short_hashes(dataset.samples[row].digest for row in plan.trained + plan.audited)
    file = folder / f"{hashlib.sha256(sample.tobytes()).hexdigest()[:24]}.safetensors"
    with holding(folder), _training_lock(file, workspace):
        if not file.exists():
            if inherited := _reused_student(folder, teacher, dataset, plan, workspace):
                tensors, audit = inherited
            else:
                weights, trained = _train(teacher, dataset, plan, workspace), len(plan.trained)
                audit = _audit(weights, teacher, dataset, plan.audited, trained, workspace)
                tensors = weights | {TRAINED_ON: torch.from_numpy(sample[:trained])}
            write_atomically(file, save(tensors, {"audit": audit.model_dump_json()}))
        weights, _, audit = _read(file)
        mark_used(file)
    return weights, audit


def _reused_student(
    folder: Path, teacher: Masker, dataset: Dataset, plan: DistillationPlan, workspace: Workspace
) -> tuple[Weights, Audit] | None:
    """Return the student of an earlier state of this dataset, if it passes a new audit.

    Its masks are cached, so adding or removing some images does not cost all of them again.
    """
    hashes = short_hashes(sample.digest for sample in dataset.samples)
    for file in sorted(folder.glob("*.safetensors"), key=lambda file: -file.stat().st_mtime):
        weights, trained, earlier = _read(file)
        seen = np.isin(hashes, trained.numpy())
        unseen = dataset.by_content(np.flatnonzero(~seen), held_out=False)[: len(plan.audited)]
        related = seen.sum() >= len(trained) / 2 and not dataset.index.held_out[seen].any()
        related = related and not np.isin(short_hashes(dataset.left_out), trained.numpy()).any()
        if earlier.passed and related and len(unseen) >= FEWEST_IMAGES // 5:
            audit = _audit(weights, teacher, dataset, unseen, len(trained), workspace)
            return (weights | {TRAINED_ON: trained}, audit) if audit.passed else None
    return None


def _read(file: Path) -> tuple[Weights, Tensor, Audit]:
    weights = load_file(file)
    trained = weights.pop(TRAINED_ON)
    with safe_open(file, "pt") as saved:
        return weights, trained, Audit.model_validate_json(saved.metadata()["audit"])


def _train(
    teacher: Masker, dataset: Dataset, plan: DistillationPlan, workspace: Workspace
) -> Weights:
    from_sam = teacher.extract(dataset, plan.trained)
    samples = [dataset.samples[row] for row in plan.trained]
    side = SIDES[median(max(sample.width, sample.height) for sample in samples) > 96]
    images = [student_canvas(dataset.image(row), side).pixels for row in plan.trained]
    masks = [from_sam(row).largest(2 * SLOTS) for row in plan.trained]
    slots = min(SLOTS, teacher.spec.max_masks)
    student = train_student(torch.stack(images), masks, slots, plan.steps, workspace)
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
    # A declined image scores 0, because the student would save no time on it.
    scores = [0.0 if own is None else agreement(from_sam(row), own) for row, own in answers]
    return Audit(
        agreement=fmean(scores),
        required=REQUIRED_AGREEMENT,
        taught_on=taught_on,
        audited_on=len(rows),
    )


@contextmanager
def _training_lock(file: Path, workspace: Workspace) -> Iterator[None]:
    """Let one worker train while the others wait, since all on a dataset must share one student."""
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
