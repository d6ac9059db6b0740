import os
from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F

from l3.core.cores import usable_cores
from l3.errors import Paused
from l3.nets import optimiser
from l3.nets.losses import binary_cross_entropy
from l3.resuming import Resumption
from l3.workspace import Workspace


@pytest.fixture
def workspace():
    workspace, threads = Workspace(device="cpu"), torch.get_num_threads()
    torch.set_num_threads(2)
    yield workspace
    torch.set_num_threads(threads)


def threads_of_steps(sizes, workspace):
    """Train with a step of each size, and return the threads that each step ended with."""
    weight, seen = torch.ones(1, requires_grad=True), []
    optimiser.optimise(
        [weight],
        lambda batch: (weight * torch.ones(sizes.pop(0))).sum(),
        count=1,
        steps=3,
        batch_size=1,
        learning_rate=0.1,
        stage="Training",
        workspace=replace(workspace, losses=lambda loss: seen.append(torch.get_num_threads())),
    )
    return seen


@pytest.mark.parametrize(("first", "later", "threads"), [(10, 1000, 1), (1000, 10, 2)])
def test_the_first_step_decides_the_threads_even_after_resuming(
    first, later, threads, workspace, tmp_path, monkeypatch
):
    monkeypatch.setattr(optimiser, "SMALL_STEP_BYTES", 400)
    assert threads_of_steps([first, later, later], workspace) == [threads] * 3
    assert torch.get_num_threads() == 2

    pausing = Resumption(tmp_path, should_pause=lambda: True)
    with pytest.raises(Paused):
        threads_of_steps([first], replace(workspace, resume=pausing))
    assert torch.get_num_threads() == 2
    resumed = replace(workspace, resume=Resumption(tmp_path))
    assert threads_of_steps([later, later], resumed) == [threads] * 2


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("1:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "50", "cpu/cpu.cfs_period_us": "100"}, 1),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 8),
    ],
)
def test_a_quota_limits_the_cores(groups, files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == cores


def test_the_faster_loss_equals_that_of_torch():
    logits = torch.tensor([-200, -3, 0, 0, 0.5, 200], requires_grad=True)
    targets, weights = torch.tensor([1, 0.2, 0, 1, 0.5, 0]), torch.arange(1.0, 7)
    ours = binary_cross_entropy(logits, targets)
    theirs = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    torch.testing.assert_close(ours, theirs)
    gradients = (torch.autograd.grad(losses, logits, weights) for losses in (ours, theirs))
    torch.testing.assert_close(*gradients)
