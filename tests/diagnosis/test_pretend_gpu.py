"""The trials of `l3 doctor --full`, and the engine's use of devices, on a pretend GPU."""

import math
from dataclasses import replace

import pytest
import torch
from huggingface_hub import constants
from PIL import Image
from pretend_gpu import GPU, pretend_gpu
from small_models import squares
from torch import nn

import l3
from l3 import catalog
from l3.diagnosis import networks, trials
from l3.diagnosis.plan import Trial, trials_of
from l3.errors import Paused, TrainingDiverged
from l3.masks.distil.student import StudentSegmenter, student_canvas
from l3.masks.distil.training import train_student
from l3.nets import optimiser
from l3.nets.transfer import take
from l3.resuming import Resumption
from l3.tasks.regress.methods.pixels import PixelRegressor

TRIALS = trials_of(list(catalog.TASKS))
WAITS_PER_STEP = {"l3-paper": 1}
"""Other methods never wait. This one must know how many masks a batch has."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("trials")


@pytest.fixture
def gpu(folder, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(folder / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(optimiser, "READ_SECONDS", math.inf)
    with pretend_gpu() as mode:
        yield mode


@pytest.fixture
def last_steps(gpu, monkeypatch):
    """The waits in each loop's last step, before its losses are read."""
    by_stage = {}
    draw, read = optimiser._Batches.__next__, optimiser._Losses.read_if_due

    def begin(batches):
        gpu.waits = []
        return draw(batches)

    def end(losses):
        by_stage[losses._stage], gpu.waits = gpu.waits, None
        read(losses)

    monkeypatch.setattr(optimiser._Batches, "__next__", begin)
    monkeypatch.setattr(optimiser._Losses, "read_if_due", end)
    # With so few steps, `dcdan` would otherwise refit its weights in every one.
    monkeypatch.setattr("l3.tasks.classify.methods.dcdan.ROUNDS", 1)
    return by_stage


def test_the_pretend_gpu_refuses_what_cuda_does_and_counts_waits(gpu):
    there, indices = torch.ones(3, device=GPU), torch.tensor([0])
    assert (there[:2] * torch.tensor(2)).device == GPU and there.cpu().numpy().sum() == 3
    for mistake in (lambda: there + torch.ones(3), lambda: torch.ones(3)[indices.to(GPU)]):
        with pytest.raises(RuntimeError, match="cpu"):
            mistake()
    with pytest.raises(TypeError, match="numpy"):
        there.numpy()
    waits = []
    gpu.wait = lambda: waits.append(1)
    take(there, indices)
    assert not waits
    there[indices].item()
    assert len(waits) == 2


@pytest.mark.parametrize("name", TRIALS)
def test_every_method_works_on_a_gpu_and_seldom_waits_for_it(name, folder, last_steps):
    result = trials.try_method(TRIALS[name], GPU, folder, steps=3)
    assert result.status == "ok", result.detail
    assert "difference" in result.figures
    assert ("Training" in last_steps) == ("training_steps_per_second" in result.figures)
    for waits in last_steps.values():
        assert len(waits) <= WAITS_PER_STEP.get(TRIALS[name].method, 0), waits


@pytest.mark.parametrize("attempt", [networks.try_backbone, networks.try_sam])
def test_the_pretrained_networks_run_on_a_gpu_at_their_real_sizes(attempt, gpu, folder):
    result = attempt(GPU, folder, 1)
    assert result.status == "ok" and result.figures["images_per_second"] > 0, result.detail


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda outputs: outputs.to(GPU) + outputs, "expected one device"),
        (lambda outputs: 2 * outputs, "The outputs differ from the CPU's by 100%"),
    ],
)
def test_a_fault_on_the_gpu_is_reported_with_its_stage(fault, message, gpu, folder, monkeypatch):
    def faulty(model, inputs, workspace, predict=PixelRegressor.predict):
        outputs = predict(model, inputs, workspace)
        return fault(outputs) if workspace.device == GPU else outputs

    monkeypatch.setattr(PixelRegressor, "predict", faulty)
    result = trials.try_method(Trial("regress", "source-only"), GPU, folder, steps=3)
    assert result.status == "broken"
    assert result.detail.startswith("Predicting failed.") and message in result.detail


def test_a_student_of_sam_trains_with_one_wait_a_step_and_segments(last_steps):
    inputs, _ = squares(4, seed=0)
    images = [inputs.image(index) for index in range(4)]
    pixels = torch.stack([student_canvas(image, 64).pixels for image in images])
    masks = [inputs.masks(index) for index in range(4)]
    student = train_student(pixels, masks, slots=4, steps=2, workspace=l3.Workspace(device=GPU))
    assert [len(waits) for waits in last_steps.values()] == [1]
    segmenter = StudentSegmenter(student, GPU)
    assert len(segmenter.segment([*map(segmenter.prepare, images)])) == 4


def test_a_task_with_no_sample_is_skipped(folder, monkeypatch):
    monkeypatch.setitem(catalog.TASKS, "bare", replace(catalog.TASKS["regress"], sample=None))
    assert trials.try_method(Trial("bare", "l3"), GPU, folder).status == "skipped"


def test_predictors_share_a_checkpoint_with_each_other_and_with_an_export(gpu, tmp_path):
    catalog.TASKS["regress"].sample.write(tmp_path / "data", 12, False)
    on_gpu, on_cpu = l3.Workspace(device=GPU), l3.Workspace(device="cpu")
    checkpoint = l3.train(
        tmp_path / "data", "regress", "source-only", {"steps": 2}, workspace=on_gpu
    )
    images = [Image.open(tmp_path / "data" / "000.png")]
    first = l3.Predictor(checkpoint, on_gpu)
    wanted = first.predict(images)
    second = l3.Predictor(checkpoint, on_cpu)
    l3.export_onnx(checkpoint, tmp_path / "model.onnx")
    assert {tensor.device for tensor in checkpoint.model.parameters()} == {GPU}
    assert [own.predict(images) for own in (first, second, first)] == [wanted] * 3


def descend(workspace, steps, diverges_at=None):
    torch.manual_seed(0)
    weight, values = nn.Parameter(torch.ones(1, device=GPU)), torch.arange(8.0, device=GPU)
    done = []

    def loss(batch):
        done.append(batch)
        error = (weight * take(values, batch)).square().mean()
        return error * math.inf if len(done) == diverges_at else error

    schedule = {"steps": steps, "batch_size": 3, "learning_rate": 0.01, "stage": "Training"}
    optimiser.optimise([weight], loss, 8, **schedule, workspace=workspace)
    return weight.item()


def test_losses_are_read_in_batches_and_each_is_reported_before_its_step(gpu):
    calls, steps = [], 2 * optimiser.READ_STEPS + 1
    workspace = l3.Workspace(None, GPU, lambda _, done, __: calls.append(done), calls.append)
    gpu.waits = []
    descend(workspace, steps)
    assert len(gpu.waits) == 4  # Three reads, and the last check of the weights.
    assert calls[1::2] == list(range(1, steps + 1))
    assert all(isinstance(loss, float) for loss in calls[::2])


def test_a_loss_that_diverges_between_reads_is_reported_and_never_saved(gpu, tmp_path):
    asked = iter([False] * 4 + [True])
    workspace = l3.Workspace(device=GPU, resume=Resumption(tmp_path, math.inf, asked.__next__))
    with pytest.raises(TrainingDiverged, match="at step 3"):
        descend(workspace, 20, diverges_at=3)
    assert not list(tmp_path.iterdir())


def test_a_pause_between_reads_loses_no_loss_and_changes_no_weight(gpu, tmp_path):
    whole, parts, asked = [], [], iter([False] * 4 + [True])
    wanted = descend(l3.Workspace(device=GPU, losses=whole.append), 20)

    def resumable():
        resume = Resumption(tmp_path, math.inf, lambda: next(asked, False))
        return l3.Workspace(device=GPU, losses=parts.append, resume=resume)

    with pytest.raises(Paused):
        descend(resumable(), 20)
    assert descend(resumable(), 20) == wanted and parts == whole
