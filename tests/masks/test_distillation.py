from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from harness import write_shapes

from l3 import engine
from l3.core.settings import MaskSettings
from l3.data.dataset import Dataset
from l3.data.masks import Masks
from l3.masks.distil import distillation
from l3.masks.distil.distillation import DistillationPlan
from l3.masks.distil.student import Student, student_canvas
from l3.masks.distil.training import agreement
from l3.masks.extraction import choose_masker, extract
from l3.workspace import Workspace

DISTILLED = MaskSettings(preset="distilled")


@pytest.fixture
def short_lessons(monkeypatch):
    plan = DistillationPlan.for_dataset
    monkeypatch.setattr(
        DistillationPlan, "for_dataset", lambda dataset: replace(plan(dataset), steps=120)
    )


@pytest.fixture
def shapes(tmp_path):
    return Dataset.scan(write_shapes(tmp_path / "shapes", 80, seed=1, masks=False))


def test_a_distilled_source_with_a_target_too_small_to_distil(arm, tmp_path):
    """With real SAM and default settings."""
    (source, in_source), (target, _) = arm("toy", 900), arm("real", 80)
    workspace = Workspace(tmp_path / "cache")
    trained = engine.train(source, "disentangle", "l3", {"steps": 2000}, workspace=workspace)
    spec = trained.manifest.segmenter
    assert (spec.preset, spec.audit.passed) == ("distilled", True)
    inputs = trained.inputs(source, range(900), workspace)
    assert np.mean([in_source(row, inputs.masks(row)) for row in range(900)]) > 0.8

    adapted = engine.adapt(trained, target, workspace=workspace)
    assert (adapted.manifest.segmenter.preset, adapted.student) == ("fast", {})
    scores = {s.name: s.value for s in engine.evaluate(adapted, target, workspace=workspace)}
    assert scores["probe"] > 0.6  # Chance is a quarter.

    # The file alone predicts: with its student at home, and with SAM on the camera's frames.
    trained.save(tmp_path / "trained.safetensors")
    alone = engine.Predictor(engine.load(tmp_path / "trained.safetensors"))
    for dataset, needs_sam in ((source, False), (target, True)):
        inputs = trained.inputs(dataset, [0], workspace)
        expected = trained.model.predict(inputs, workspace)[0].tolist()
        assert alone.predict([dataset.image(0)])[0]["latents"] == pytest.approx(expected, abs=1e-4)
        assert ("teacher" in vars(alone._masker)) == needs_sam


def test_a_student_knows_its_own_look_from_the_others(arm):
    frames = {}
    for look in ("toy", "realistic", "real"):
        dataset, _ = arm(look, 120)
        canvases = [student_canvas(dataset.image(row), 64).pixels for row in range(120)]
        frames[look] = torch.stack(canvases) / 255
    for home, images in frames.items():
        student = Student(64, 1)
        student.learn_domain(images[:80])
        for look, others in frames.items():
            foreign = (student.novelty(others[80:]) > 1).float().mean()
            assert foreign == pytest.approx(float(look != home), abs=0.05)


def test_the_audit_sees_neither_taught_nor_held_out_images(shapes):
    lesson = DistillationPlan.for_dataset(shapes)
    assert lesson.audited and not set(lesson.trained) & set(lesson.audited)
    assert not any(shapes.samples[row].held_out for row in lesson.trained + lesson.audited)


def test_a_student_that_disagrees_is_refused(bright, short_lessons, shapes, tmp_path):
    def whims(images):
        squares = np.zeros((len(images), 1, 32, 32), bool)
        for square, image in zip(squares, images, strict=True):
            x, y = np.random.default_rng(int(image.sum())).integers(26, size=2)
            square[0, y : y + 6, x : x + 6] = True
        return list(map(Masks.encode, squares))

    bright.segment = whims
    look = choose_masker(shapes, DISTILLED, Workspace(tmp_path / "cache"))
    assert (look.spec.preset, look.student_weights) == ("fast", {})
    assert look.spec.audit.agreement < 0.3
    held_out = shapes.by_content(range(80), held_out=True)
    masks_of = look.extract(shapes, held_out)
    assert [masks_of(r) for r in held_out] == whims([np.asarray(shapes.image(r)) for r in held_out])


def test_workers_share_one_student(bright, short_lessons, shapes, tmp_path, monkeypatch):
    lessons, teach = [], distillation.train_student
    monkeypatch.setattr(distillation, "train_student", lambda *a: lessons.append(1) or teach(*a))
    workspace = Workspace(tmp_path / "cache")
    with ThreadPoolExecutor(2) as workers:
        reports = list(workers.map(lambda i: extract(shapes, DISTILLED, workspace, (i, 2)), (0, 1)))
    assert lessons == [1]
    assert reports[0].segmenter == reports[1].segmenter
    assert reports[0].segmenter.preset == "distilled"
    assert extract(shapes, DISTILLED, workspace).computed == 0


def test_a_dataset_that_grows_keeps_its_student_and_its_masks(
    bright, short_lessons, shapes, tmp_path
):
    workspace = Workspace(tmp_path / "cache")
    before = extract(shapes, DISTILLED, workspace)
    grown = Dataset.scan(write_shapes(tmp_path / "grown", 90, seed=1, masks=False))
    after = extract(grown, DISTILLED, workspace)
    assert (after.segmenter.student, after.computed) == (before.segmenter.student, 10)
    other = Dataset.scan(write_shapes(tmp_path / "other", 80, seed=2, masks=False))
    assert extract(other, DISTILLED, workspace).segmenter.student != before.segmenter.student


def test_a_student_that_a_check_image_taught_is_not_reused(bright, short_lessons, shapes, tmp_path):
    workspace = Workspace(tmp_path / "cache")
    before = extract(shapes, DISTILLED, workspace)
    grown = Dataset.scan(write_shapes(tmp_path / "grown", 100, seed=1, masks=False))
    check = Dataset.scan(write_shapes(tmp_path / "check", 10, seed=1, masks=False))
    after = extract(grown.without(check), DISTILLED, workspace)
    assert after.segmenter.student not in (before.segmenter.student, None)


def test_teaching_is_repeatable_and_leaves_the_callers_seed(bright, short_lessons, shapes):
    students = []
    for seed in (1, 2):
        before = torch.manual_seed(seed).get_state()
        students.append(choose_masker(shapes, DISTILLED, Workspace()).spec.student)
        assert torch.equal(torch.get_rng_state(), before)
    assert students[0] == students[1] is not None


def test_too_few_images_go_to_sam(bright, tmp_path):
    few = Dataset.scan(write_shapes(tmp_path, 10, seed=1, masks=False))
    spec = extract(few, DISTILLED, Workspace()).segmenter
    assert (spec.preset, spec.audit, len(bright.seen)) == ("fast", None, 10)


def test_a_lost_small_object_costs_as_much_as_a_lost_floor():
    planes = np.zeros((2, 32, 32), bool)
    planes[0, 4:], planes[1, :2, :2] = True, True
    both, nothing = Masks.encode(planes), Masks.encode(planes[:0])
    assert agreement(both, both) == agreement(nothing, nothing) == 1
    assert agreement(both, Masks.encode(planes[:1])) == 0.5
    assert agreement(both, nothing) == agreement(nothing, both) == 0
