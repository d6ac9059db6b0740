"""Adaptation helps where it can and leaves well alone, on features whose truth is known."""

import copy

import pytest
import torch
from torch.nn import functional as F

from l3.tasks.classify.nets.prototypes import Prototypes

WIDTH, CLASSES = 96, 6
EVEN = [60] * CLASSES


class World:
    """Classes a unit from the origin, with noise of about that length around each."""

    def __init__(self, seed, *, reach=1.0, nuisance=0.0):
        torch.manual_seed(seed)
        self.means = reach * F.normalize(torch.randn(CLASSES, WIDTH))
        self.backdrops = nuisance * F.normalize(torch.randn(4, WIDTH))
        self.model = Prototypes(WIDTH, CLASSES)
        self.model.fit(*self.draw(EVEN))

    def draw(self, counts, *, noise=1.0):
        labels = torch.arange(CLASSES).repeat_interleave(torch.tensor(counts))
        around = self.backdrops[torch.randint(4, labels.shape)]
        scatter = noise * torch.randn(len(labels), WIDTH) / WIDTH**0.5
        return self.means[labels] + around + scatter, labels

    def change_look(self, *, shared=0.0, own=0.0, kept=1.0):
        shift = shared * F.normalize(torch.randn(WIDTH), dim=0)
        self.means = kept * self.means + shift + own * F.normalize(torch.randn(CLASSES, WIDTH))

    def accuracies(self, features, labels, self_training=None):
        adapted = copy.deepcopy(self.model)
        adapted.adapt(features, self_training)
        return [(m(features).argmax(1) == labels).float().mean() for m in (self.model, adapted)]


def mean_accuracies(counts, look, self_training=None, **world):
    results = []
    for seed in range(8):
        here = World(seed, **world)
        here.change_look(**look)
        results.append(here.accuracies(*here.draw(counts), self_training))
    return torch.tensor(results).mean(0).tolist()


SHIFTED = {"shared": 1.5, "own": 0.7, "kept": 0.45}


def test_adaptation_recovers_from_a_new_look_and_both_steps_count():
    before, shifted = mean_accuracies(EVEN, SHIFTED, self_training=0)
    _, after = mean_accuracies(EVEN, SHIFTED)
    assert before + 0.05 < shifted < after - 0.05
    assert after > 0.95


@pytest.mark.parametrize(
    "counts",
    [[60, 60, 60, 0, 0, 0], [2000, 2000, 0, 0, 0, 0], [300, 100, 30, 10, 3, 1], [2] * 6],
    ids=["half the classes", "two large classes", "long tail", "few images"],
)
@pytest.mark.parametrize("look", [{}, SHIFTED], ids=["same look", "new look"])
def test_an_uneven_target_is_not_harmed(counts, look):
    before, after = mean_accuracies(counts, look)
    assert after >= before - 0.005


@pytest.mark.parametrize("counts", [EVEN, [200, 0, 0, 0, 0, 0], [1, 1, 0, 0, 0, 0]])
def test_a_target_that_looks_like_the_source_leaves_every_class_as_good(counts):
    world = World(0)
    unseen, _ = world.draw(EVEN, noise=1.5)
    before = world.model(unseen).argmax(1)
    world.model.adapt(world.draw(counts)[0], None)
    assert (world.model(unseen).argmax(1) == before).float().mean() > 0.99


def test_classes_that_do_not_cluster_are_not_self_trained():
    world = {"reach": 0.3, "nuisance": 1.5}
    before, after = mean_accuracies(EVEN, {"shared": 1.5}, **world)
    _, forced = mean_accuracies(EVEN, {"shared": 1.5}, self_training=1, **world)
    assert after > before + 0.05
    assert after > forced + 0.05


def test_adapting_again_starts_from_the_source():
    world = World(0)
    first, _ = world.draw(EVEN)
    world.change_look(**SHIFTED)
    second, _ = world.draw(EVEN)
    once, twice = world.model, copy.deepcopy(world.model)
    twice.adapt(first + 1, None)
    for model in (once, twice):
        model.adapt(second, None)
    assert torch.equal(once(second), twice(second))


@pytest.mark.parametrize("labels", [[0, 2], [0, 0, 2], [2, 2]])
def test_a_source_of_a_few_images_never_predicts_a_class_it_lacks(labels):
    torch.manual_seed(0)
    model, target = Prototypes(WIDTH, 4), torch.randn(50, WIDTH)
    model.fit(torch.randn(len(labels), WIDTH), torch.tensor(labels))
    model.adapt(target + 1, 1)
    assert model(target).isfinite().all()
    assert set(model(target).argmax(1).tolist()) <= set(labels)
