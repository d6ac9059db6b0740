import json

import numpy as np
import pytest
import torch

from l3.core.settings import Settings
from l3.data.labels import Labels
from l3.errors import InvalidDataset, TrainingDiverged
from l3.methods.latents.settings import AdaGvaeSettings
from l3.metrics.probe import Scale
from l3.tasks.classify.task import Classify
from l3.tasks.disentangle.task import Disentangle
from l3.workspace import Workspace

LEVELS = {"colour": ["blue", "green", "red"], "size": ["1", "5"], "x": list(map(str, range(40)))}
SETTINGS = AdaGvaeSettings(latents=4)


def labelled(levels, codes):
    rows = np.arange(len(codes))
    return Labels(rows, levels, np.array(codes, np.int32), rows, np.array([[0, 1]]))


def sample(seed, count=400):
    codes = np.random.default_rng(seed).integers([3, 2, 40], size=(count, 3))
    latents = np.c_[codes * [1, -100, 0.1], np.zeros(count)]
    return torch.tensor(latents).float(), codes


def fitted(latents, codes):
    task = Disentangle(LEVELS, SETTINGS)
    task.fit(lambda: latents, labelled(LEVELS, codes), Workspace())
    return task


@pytest.fixture(scope="module")
def task():
    latents, codes = sample(0)
    codes[::5, 0] = codes[1::5, 2] = -1  # unknown factors are left out of the fit
    return fitted(latents, codes)


def test_true_latents_are_read_out(task):
    latents, codes = sample(1)
    scores = task.score(latents, labelled(LEVELS, codes), seed=0)
    assert [scores[f"probe{name}"] for name in ("", "/colour", "/size", "/x")] == [1] * 4
    assert min(scores["mig"], scores["dci"], scores["factor_vae"]) > 0.8
    assert json.loads(json.dumps(task.describe(torch.tensor([[2, -100, 2.0, 0]])))) == [
        {"latents": [2, -100, 2, 0], "factors": {"colour": "red", "size": 5, "x": 20}}
    ]


def test_the_probe_sees_a_change_of_meaning_that_mig_does_not(task):
    latents, codes = sample(1)
    before = task.score(latents, labelled(LEVELS, codes), seed=0)
    latents[:, 0] = (latents[:, 0] + 1) % 3
    after = task.score(latents, labelled(LEVELS, codes), seed=0)
    assert after["mig"] == pytest.approx(before["mig"])
    assert (after["probe/colour"], after["probe"]) == (0, pytest.approx(2 / 3))


def test_factors_and_levels_are_matched_by_name(task):
    latents, codes = sample(1)
    levels = {"x": LEVELS["x"][::-1], "colour": ["red", "pink", "blue"]}
    scores = task.score(latents, labelled(levels, [39, 2] - codes[:, [2, 0]]), seed=0)
    assert (scores["probe/x"], scores["probe/colour"]) == (1, (codes[:, 0] != 1).mean())
    assert "probe" not in scores


@pytest.mark.parametrize("levels", [range(40), range(1, 39), np.linspace(0, 1, 40)], ids=len)
def test_a_graded_factor_may_miss_by_two_steps_and_no_more(levels):
    values = np.array(levels, float)
    scale = Scale.of(list(map(str, values)))
    assert scale.is_near(values[10], values[7:14]).tolist() == [0, 1, 1, 1, 1, 1, 0]
    assert Scale.of(list("012345")) is None


def test_the_probe_is_repeatable_and_lives_in_the_state_dict():
    latents, codes = sample(0, count=60)
    first = fitted(latents, codes)
    with torch.inference_mode():
        outputs = latents.clone()
    second, loaded = fitted(outputs, codes), Disentangle(LEVELS, SETTINGS)
    loaded.load_state_dict(second.state_dict())
    torch.testing.assert_close(loaded.state_dict(), first.state_dict(), rtol=0, atol=0)
    assert loaded.describe(latents) == first.describe(latents)


def test_without_factors_there_is_no_probe():
    latents, codes = sample(0)
    task = Disentangle({}, SETTINGS)
    task.fit(lambda: latents, labelled({}, codes[:, :0]), Workspace())
    scores = task.score(latents, labelled(LEVELS, codes), 0)
    assert {name.partition("/")[0] for name in scores} == {"mig", "dci", "factor_vae"}
    assert task.describe(latents[:1])[0]["factors"] == {}


def test_one_image_is_scored_by_the_probe_alone(task):
    latents, codes = sample(1, count=1)
    scores = task.score(latents, labelled(LEVELS, codes), 0)
    assert set(scores) == {"probe", "probe/colour", "probe/size", "probe/x"}


def test_outputs_that_are_not_numbers_are_an_error(task):
    for module in (task, Classify({"label": list("abcd")}, Settings())):
        with pytest.raises(TrainingDiverged):
            module.describe(torch.full((1, 4), torch.nan))


def test_classes_are_matched_by_name_and_unknown_ones_are_wrong():
    task = Classify({"label": ["ant", "cat", "dog"]}, Settings())
    labels = labelled({"label": ["cat", "dog", "emu", "fox"]}, [[0], [0], [0], [1], [2]])
    scores = task.score(torch.eye(3)[[1, 1, 0, 2, 2]], labels, seed=0)
    assert scores == pytest.approx({"accuracy": 3 / 5, "balanced_accuracy": (2 / 3 + 1) / 3})


def test_no_class_in_common_names_both_lists():
    task = Classify({"label": ["cat", "dog"]}, Settings())
    with pytest.raises(InvalidDataset, match=r"\(0, 1\).*\(cat, dog\)"):
        task.score(torch.eye(2), labelled({"label": ["0", "1"]}, [[0], [1]]), seed=0)


def test_a_class_is_described_with_its_probabilities():
    task = Classify({"label": ["cat", "dog"]}, Settings())
    assert task.describe(torch.tensor([[1.0, 3.0]]).log()) == [
        {
            "label": "dog",
            "confidence": pytest.approx(0.75),
            "probabilities": pytest.approx({"cat": 0.25, "dog": 0.75}),
            "logits": pytest.approx([0, 1.0986123]),
        }
    ]


def test_factors_are_also_scored_in_groups(task):
    latents, codes = sample(1)
    latents[:, 0] = torch.randn(len(latents), generator=torch.Generator().manual_seed(0))
    scores = task.score(latents, labelled(LEVELS, codes), seed=0)
    assert scores["mig/appearance"] < 0.1 < 0.7 < scores["mig/geometry"]
