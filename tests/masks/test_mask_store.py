import json
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from harness import write_shapes
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pycocotools import mask as coco

from l3.core.segmenter_spec import SegmenterSpec
from l3.core.settings import MaskSettings
from l3.data.dataset import Dataset
from l3.data.masks import Masks
from l3.errors import InvalidDataset, InvalidSettings
from l3.masks.batches import segment_all
from l3.masks.export import write_masks
from l3.masks.extraction import extract
from l3.masks.masker import Masker
from l3.workspace import Workspace

FAST = MaskSettings(preset="fast")


@pytest.fixture
def shapes(tmp_path):
    return Dataset.scan(write_shapes(tmp_path / "shapes", 20, seed=1, masks=False))


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.integers(0, 4).flatmap(
        lambda n: arrays(bool, array_shapes(min_dims=2, max_dims=2).map(lambda s: (n, *s)))
    )
)
def test_a_record_gives_back_every_mask_that_is_not_empty(planes):
    masks = Masks.from_bytes(Masks.encode(planes).to_bytes())
    decoded = masks.coverage(*planes.shape[1:]).astype(bool)
    assert sorted(p.tobytes() for p in decoded) == sorted(p.tobytes() for p in planes if p.any())
    assert list(decoded.sum((1, 2))) == sorted(decoded.sum((1, 2)), reverse=True)


def test_format_1_records_still_open():
    masks = Masks.from_bytes(bytes.fromhex("789c335230563030343434f05730313404001300029e"))
    assert masks.coverage(2, 3).tolist() == [[[1, 1, 0], [0, 1, 1]], [[0, 0, 1], [0, 0, 0]]]


def test_no_image_is_segmented_twice_whatever_its_name_or_dataset(bright, tmp_path):
    workspace = Workspace(tmp_path / "cache")
    folder = write_shapes(tmp_path / "a", 6, seed=1, masks=False, labels=False)
    (folder / "images/copy.png").write_bytes((folder / "images/000.png").read_bytes())
    assert extract(Dataset.scan(folder), FAST, workspace).computed == 6

    longer = write_shapes(tmp_path / "b", 9, seed=1, masks=False, labels=False)
    assert extract(Dataset.scan(longer), FAST, workspace).computed == 3
    assert len(bright.seen) == len(set(bright.seen)) == 9

    other = MaskSettings(preset="fast", max_masks=3)
    assert extract(Dataset.scan(longer), other, workspace).computed == 9


def test_parts_share_the_work_and_leave_none(bright, shapes, tmp_path):
    workspace = Workspace(tmp_path / "cache")
    assert [extract(shapes, FAST, workspace, (i, 3)).computed for i in range(3)] == [7, 7, 6]
    assert extract(shapes, FAST, workspace).computed == 0


def test_extraction_resumes_after_a_kill(shapes, tmp_path):
    script = """
import os, sys
from pathlib import Path
from l3.data.dataset import Dataset
from l3.masks import extraction, masker
from l3.core.settings import MaskSettings
from l3.workspace import Workspace

masker.SAVE_EVERY = 0
def die(stage, done, total):
    if done == 17:
        os.kill(os.getpid(), 9)
workspace = Workspace(Path(sys.argv[2]), progress=die)
extraction.extract(Dataset.scan(sys.argv[1]), MaskSettings(preset="fast"), workspace)
"""
    killed = subprocess.run([sys.executable, "-c", script, shapes.root, tmp_path / "cache"])
    assert killed.returncode == -signal.SIGKILL
    assert extract(shapes, FAST, Workspace(tmp_path / "cache")).computed == 3


class Cramped:
    def __init__(self, room):
        self.batch_size, self.room = 16, room

    def prepare(self, image):
        return image

    def segment(self, batch):
        if len(batch) > self.room:
            raise torch.OutOfMemoryError
        return [-value for value in batch]


def test_batches_shrink_to_fit_and_lose_no_image():
    segmenter = Cramped(room=5)
    found = segment_all(segmenter, range(37), lambda key: key, torch.device("cuda"))
    assert list(found) == [(key, -key) for key in range(37)]
    assert segmenter.batch_size == 4
    with pytest.raises(torch.OutOfMemoryError):
        list(segment_all(Cramped(room=0), range(3), lambda key: key, torch.device("cpu")))


def test_only_two_batches_are_read_ahead():
    read = []
    next(
        segment_all(
            Cramped(room=16), range(10**9), lambda key: read.append(key) or key, torch.device("cpu")
        )
    )
    assert 16 <= len(read) <= 32


def test_exported_masks_have_the_images_size_and_can_be_brought_back(bright, shapes, tmp_path):
    write_masks(shapes, FAST, Workspace(), tmp_path / "out")
    lines = (tmp_path / "out/masks.jsonl").read_text()
    for row, line in enumerate(map(json.loads, lines.splitlines())):
        (mask,) = line["masks"]
        assert line["file_name"] == shapes.samples[row].file_name
        assert (mask["area"], mask["bbox"][2:]) == (100, [10, 10])
        square = np.asarray(shapes.image(row)).max(2) > 128
        assert (coco.decode(mask["segmentation"]) == square).all()
    assert row == 19
    assert Image.open(tmp_path / "out/preview.png").width > 1000

    (shapes.root / "masks.jsonl").write_text(lines)
    bright.seen.clear()
    report = write_masks(Dataset.scan(shapes.root), MaskSettings(), Workspace(), tmp_path / "again")
    assert (report.segmenter.preset, bright.seen) == ("own", [])
    assert (tmp_path / "again/masks.jsonl").read_text() == lines


def test_a_preview_pays_only_for_its_sample(bright, shapes, tmp_path, monkeypatch):
    monkeypatch.setattr("l3.masks.extraction.AUTO_DISTILS_FROM", 10)
    monkeypatch.setattr("l3.masks.distil.distillation.FEWEST_IMAGES", 10)
    report = write_masks(shapes, MaskSettings(), Workspace(), tmp_path / "out", sample=3)
    assert (report.images, len(bright.seen)) == (3, 3)
    assert len((tmp_path / "out/masks.jsonl").read_text().splitlines()) == 3


def test_own_masks_must_exist(shapes):
    look = Masker(SegmenterSpec(preset="own", max_masks=16), Workspace())
    with pytest.raises(InvalidDataset, match="this one has none"):
        look.extract(shapes, [0])
    with pytest.raises(InvalidDataset, match="lone image"):
        look.segment([shapes.image(0)])


def test_reference_refuses_sam_2():
    with pytest.raises(InvalidSettings, match=r"not sam2\.1-tiny"):
        MaskSettings.parse({"preset": "reference", "segmenter": "sam2.1-tiny"})
