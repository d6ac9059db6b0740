import pytest
import torch
from harness import write_classes

import l3
from l3 import engine
from l3.core.settings import Settings
from l3.tasks.classify import task
from l3.tasks.classify.nets import logistic
from l3.tasks.classify.nets.summary import SourceSummary


def test_predictions_keep_only_the_likeliest_of_many_classes():
    def described(classes):
        module = task.Classify({"label": [f"c{at}" for at in range(classes)]}, Settings())
        return module.describe(torch.arange(classes)[None] / 100)[0]

    whole, bounded = described(500), described(501)
    assert list(whole["probabilities"]) == [f"c{at}" for at in range(500)]
    assert list(bounded["probabilities"]) == [f"c{at}" for at in range(500, 490, -1)]
    assert bounded["logits"] == pytest.approx([at / 100 for at in range(500, 490, -1)])
    assert bounded["confidence"] == pytest.approx((torch.arange(501) / 100).softmax(0).max().item())


def test_the_confusion_of_many_classes_lists_the_pairs_that_occur(tmp_path, monkeypatch):
    source, target = (write_classes(tmp_path / str(seed), 12, seed=seed) for seed in (1, 2))
    checkpoint = l3.train(source, "classify", None, {"backbone": "tests/tiny", "steps": 1})
    found = engine.assess(checkpoint, target)
    dense = found.details
    names = [row["class"] for row in dense["classes"]]
    monkeypatch.setattr(task, "MANY_CLASSES", 1)
    assert "confusion" not in found.details
    assert found.details["confusion_pairs"] == [
        {"class": true, "predicted": predicted, "samples": samples}
        for true, row in zip(names, dense["confusion"], strict=True)
        for predicted, samples in zip(names, row, strict=True)
        if samples
    ]


def test_a_source_that_is_fitted_in_parts_gives_the_same_summary(monkeypatch):
    def fitted():
        torch.manual_seed(0)
        labels = torch.arange(90) % 4
        features, weights = torch.randn(4, 8)[labels] + torch.randn(90, 8), 0.5 + torch.rand(90)
        summary = SourceSummary(8, 4)
        summary.fit(features, labels, weights=weights / weights.mean())
        return summary.state_dict()

    whole = fitted()
    monkeypatch.setattr(logistic, "CELLS_AT_ONCE", 28)
    torch.testing.assert_close(fitted(), whole, atol=2e-3, rtol=0)
