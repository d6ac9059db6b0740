import json
from dataclasses import replace

import pytest
from harness import write_classes

import l3
from l3.core.cache import ContentCache
from l3.core.cells import flattened
from l3.engine.prediction_files import write_predictions
from l3.errors import InvalidDataset, InvalidSettings, Paused
from l3.resuming import Resumption
from l3_worker.prediction import resumable_predictions

TINY = {"backbone": "tests/tiny", "steps": 1}


@pytest.fixture
def dataset(tmp_path):
    return l3.Dataset.scan(write_classes(tmp_path / "source", 30, seed=1))


def test_a_stream_starts_before_the_last_image_is_read(dataset, tmp_path):
    predictor = l3.Predictor(l3.train(dataset, "classify", None, TINY))
    predictor.write(dataset, file := tmp_path / "out" / "rows.jsonl", top=1)
    written = file.read_text()
    rows = list(map(json.loads, written.splitlines()))
    assert len(rows) == 30

    (dataset.root / rows[-1]["file_name"]).write_bytes(b"changed")
    assert next(predictor.stream(dataset, top=1)) == rows[0]
    with pytest.raises(InvalidDataset, match="has changed"):
        predictor.write(dataset, file)
    assert [own.read_text() for own in file.parent.iterdir()] == [written]


def test_predicting_reads_the_cache_and_adds_nothing(dataset, tmp_path):
    def cached():
        return {d for own in workspace.cache.glob("*/*") for d in ContentCache(own).digests()}

    workspace = l3.Workspace(tmp_path / "cache", "cpu")
    checkpoint = l3.train(dataset, "classify", None, TINY, workspace=workspace)
    trained_on = cached()
    assert 0 < len(trained_on) < len(dataset)
    for sample in dataset.samples:
        if sample.digest in trained_on:
            (dataset.root / sample.file_name).unlink()
    assert len(l3.predict(checkpoint, dataset, workspace=workspace)) == len(dataset)
    assert cached() == trained_on


def test_a_job_that_always_pauses_still_predicts_each_image_once(dataset, tmp_path, workspace):
    checkpoint = l3.train(dataset, "classify", None, TINY)
    pausing = replace(workspace, resume=Resumption(tmp_path / "state", should_pause=lambda: True))
    for _ in range(3):
        with pytest.raises(Paused):
            list(resumable_predictions(checkpoint, dataset, pausing))
    calm = replace(workspace, resume=Resumption(tmp_path / "state"))
    wanted = l3.predict(checkpoint, dataset, workspace=workspace)
    (dataset.root / wanted[23]["file_name"]).unlink()
    for row, own in zip(resumable_predictions(checkpoint, dataset, calm), wanted, strict=True):
        assert row["file_name"] == own["file_name"]
        assert row["logits"] == pytest.approx(own["logits"], abs=1e-4)


def test_nested_values_become_columns(tmp_path):
    row = {"latents": [0.5, 1], "factors": {"size": "big"}, "regions": [{"box": None}], "words": []}
    assert flattened(row) == {
        "latents.0": 0.5,
        "latents.1": 1,
        "factors.size": "big",
        "regions": '[{"box":null}]',
        "words": "[]",
    }
    with pytest.raises(InvalidSettings, match=r"latents\.1"):
        write_predictions(tmp_path / "rows.csv", [row, row | {"latents": [1]}], flattened)
    assert not any(tmp_path.iterdir())
