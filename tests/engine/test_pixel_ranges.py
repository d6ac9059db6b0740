"""A checkpoint reads deep images as the dataset that it was last fitted on was read."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import l3
from l3.core.pixels import FORMAT_1_PIXELS

SETTINGS = {"backbone": "tests/tiny"}


def write_frames(folder, convert, seed=0):
    """Dark and bright frames, which a scale for each file could not tell apart."""
    rng = np.random.default_rng(seed)
    for n in range(24):
        grey = rng.integers(20, 90, (8, 8)) + 165 * (n % 2)
        (folder / ("dark", "bright")[n % 2]).mkdir(parents=True, exist_ok=True)
        frame = convert(grey.repeat(4, 0).repeat(4, 1))
        Image.fromarray(frame).save(folder / ("dark", "bright")[n % 2] / f"{n}.png")
    return folder


def logits(checkpoint, images, **options):
    return np.array([row["logits"] for row in l3.predict(checkpoint, images, **options)])


@pytest.fixture
def trained(tmp_path):
    return l3.train(write_frames(tmp_path / "source", np.uint8), "classify", settings=SETTINGS)


@pytest.mark.parametrize(
    "convert",
    [lambda grey: np.uint16(grey * 4), lambda grey: np.uint16(grey + 7850)],
    ids=["10 bits", "thermal"],
)
def test_a_single_frame_is_read_as_in_its_dataset(trained, convert, tmp_path):
    target = write_frames(tmp_path / "target", convert, seed=1)
    l3.adapt(trained, target).save(tmp_path / "adapted.safetensors")
    adapted = l3.load(tmp_path / "adapted.safetensors")
    assert l3.evaluate(adapted, target)[0].value == 1
    in_folder, frame = logits(adapted, target)[12], target / "dark" / "0.png"
    for alone in (frame, frame.parent, Image.open(frame), l3.Dataset.scan(frame.parent)):
        assert logits(adapted, alone)[0] == pytest.approx(in_folder, abs=1e-4)


def test_cached_features_of_one_reading_never_serve_another(trained, workspace, tmp_path):
    target = write_frames(tmp_path / "target", lambda grey: np.uint16(grey * 16))
    first = replace(
        trained, manifest=trained.manifest.model_copy(update={"pixels": FORMAT_1_PIXELS})
    )
    cached = replace(workspace, cache=tmp_path / "cache")
    old, new = (logits(checkpoint, target, workspace=cached) for checkpoint in (first, trained))
    assert old == pytest.approx(logits(first, write_frames(tmp_path / "dim", _dimmed)), abs=1e-4)
    assert new == pytest.approx(logits(trained, target), abs=1e-4)
    assert np.abs(old - new).max() > 1


def _dimmed(grey):
    return np.uint8((grey * 16 / 257).round())
