import base64
import io

import numpy as np
import pytest

from l3.data.dataset import Dataset
from l3.engine.validate.datasets import scoring_labels, training_labels
from l3.errors import InvalidDataset

FEATURES = np.random.default_rng(0).random((3, 2048), np.float32)
BOXES = np.array([[0, 0, 32, 24], [32, 24, 64, 48], [16, 12, 48, 36]], np.float32)


def npz(x=FEATURES, **others):
    np.savez(buffer := io.BytesIO(), x=x, **others)
    return buffer.getvalue()


def boxed(x=FEATURES, bbox=BOXES):
    return npz(x, bbox=bbox, image_w=64, image_h=48)


def line(id, form=b"%s", end=b"\n"):
    arrays = (form % base64.b64encode(array.tobytes()) for array in (BOXES, FEATURES))
    return b"\t".join([b"%d\t64\t48\t3" % id, *arrays]) + end


def scanned(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return Dataset.scan(folder)


@pytest.mark.parametrize(
    "files",
    [
        {"COCO_val2014_000000000042.jpg.npz": boxed(FEATURES.T)},
        {"42.npz": boxed()},
        {"42.npz": boxed(*(np.pad(array, ((0, 97), (0, 0))) for array in (FEATURES, BOXES)))},
        {"42.npz": npz(bbox=BOXES / [64, 48, 64, 48])},
        {"val.tsv": line(7) + line(42)},
        {"val.tsv.0": line(7), "val.tsv.1": line(42, b"b'%s'", b"\r\n") + b"\r\n"},
    ],
    ids=["mcan", "rows", "padded", "fractions", "tsv", "parts"],
)
def test_the_usual_files(tmp_path, files):
    table = b"file_name,question,answer\nCOCO_val2014_000000000042.jpg,Why?,no"
    if "42.npz" in files:
        table = table.replace(b"COCO_val2014_0000000000", b"")
    dataset = scanned(tmp_path, files | {"metadata.csv": table})
    (row,) = scoring_labels("vqa", dataset, {}).rows
    assert "42" in dataset.samples[row].file_name
    regions = dataset.regions(row)
    np.testing.assert_array_equal(regions.features, FEATURES)
    np.testing.assert_allclose(regions.boxes, BOXES / [64, 48, 64, 48])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"1.npz": npz(np.ones((101, 2048)))}, "1.npz .* 101 regions"),
        ({"1.npz": npz(np.full((3, 8), np.nan))}, "not finite"),
        ({"1.npz": npz(np.array([[{}]]))}, "1.npz does not hold"),
        ({"1.npz": npz()[:-30]}, "1.npz does not hold"),
        ({"1.npz": boxed(bbox=BOXES[:2])}, "do not fit"),
        ({"1.npz": npz(), "2.npz": npz(FEATURES[:, :512])}, "2.npz has 512 and 1.npz has 2048"),
        ({"a.tsv": line(1)[:-2000]}, "a.tsv/1 does not hold"),
        ({"a.tsv": line(1) * 2}, "twice"),
        ({"labels.tsv": b"a\tb\n"}, "six fields"),
    ],
)
def test_faults_are_named(tmp_path, files, cause):
    with pytest.raises(InvalidDataset, match=cause):
        scanned(tmp_path, files)


def test_names_that_only_share_a_number_are_other_images(tmp_path):
    table = b"file_name,question,answer\ngarage_5,Why?,no"
    with pytest.raises(InvalidDataset, match="not an image of the dataset"):
        scanned(tmp_path, {"a.tsv": b"kitchen_" + line(5), "metadata.csv": table})


def test_other_tasks_refuse_features(tmp_path):
    with pytest.raises(InvalidDataset, match="cannot read features of 2048 values"):
        training_labels("classify", scanned(tmp_path, {"1.npz": npz()}))
