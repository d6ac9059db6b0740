import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

from l3.data.dataset import Dataset
from l3.data.masks import Masks
from l3.errors import InvalidDataset

REGIONS = np.zeros((6, 8), np.uint8)
REGIONS[1:5, 0:3], REGIONS[0:2, 5:7] = 2, 1
EXPECTED = Masks.encode(np.stack([REGIONS == 1, REGIONS == 2]))
BOXES = [{"bbox": [0, 1, 3, 4]}, {"bbox": [5, 0, 2, 2], "segmentation": []}]


def instances(annotations, **image):
    annotations = [{"image_id": 7, **annotation} for annotation in annotations]
    images = [{"id": 7, "file_name": "a.png", "width": 8, "height": 6, **image}]
    return {"masks.json": json.dumps({"images": images, "annotations": annotations})}


def lines(masks, name="images/a.png"):
    return json.dumps({"file_name": name, "masks": masks})


def coded(counts):
    return {"segmentation": {"size": [6, 8], "counts": counts}}


def in_palette():
    picture = Image.fromarray(REGIONS)
    picture.putpalette([255, 255, 255, 0, 0, 0, 9, 9, 9])
    return picture


def coloured(*colours):
    return Image.fromarray(np.array(colours, np.uint8)[REGIONS])


@pytest.mark.parametrize(
    "files",
    [
        {"masks/a.png": Image.fromarray(REGIONS)},
        {"masks/images/a.PNG": in_palette()},
        {"masks/a.png": Image.fromarray(REGIONS.astype(np.uint16) * 256)},
        {"masks/a.png": coloured([0, 0, 0], [0, 0, 1], [1, 0, 0])},
        {"masks/a.png": coloured([9, 9, 9, 0], [0, 0, 0, 255], [1, 0, 0, 255])},
        {"masks/a.png": Image.fromarray(REGIONS.repeat(2, 0).repeat(2, 1))},
        instances(BOXES),
        instances([{"bbox": [0, 2, 6, 8]}, {"bbox": [10, 0, 4, 4]}], width=16, height=12),
        instances([{"segmentation": [[0, 1, 3, 1, 3, 5, 0, 5], [1, 1]]}, BOXES[1]]),
        instances([coded([1, 4, 2, 4, 2, 4, 31]), coded([30, 2, 4, 2, 10]), coded([48])]),
        instances(EXPECTED.as_coco(6, 8)),
        {"masks.jsonl": lines(EXPECTED.as_coco(6, 8)), "preview.png": 9},
    ],
    ids=lambda files: next(iter(files)),
)
def test_every_form_gives_the_same_masks(write, files):
    dataset = Dataset.scan(write("images/a.png", "images/b.png", files))
    assert (len(dataset), dataset.labelled, dataset.has_own_masks) == (2, False, True)
    assert dataset.own_masks(0) == EXPECTED
    assert dataset.own_masks(1) == Masks(6, 8, ())


def test_masks_mirror_class_folders_and_count_in_the_digest(write):
    images = {"set/cat/1.jpg": 1, "set/dog/1.jpg": 2}
    dataset = Dataset.scan(write(images, {"set/masks/dog/1.png": Image.fromarray(REGIONS)}))
    plain = Dataset.scan(write(images))
    assert dataset.index.levels == {"label": ["cat", "dog"]}
    assert dataset.own_masks(1) == EXPECTED
    assert dataset.images_digest == plain.images_digest
    assert dataset.digest != plain.digest


def test_entries_without_masks_are_still_the_users_choice(write):
    assert Dataset.scan(write("images/a.png", {"masks.jsonl": lines([])})).has_own_masks


@pytest.mark.parametrize("folder", ["true-masks", "masks", "out"])
def test_the_output_folder_of_a_run_is_not_part_of_the_dataset(write, folder):
    output = {f"{folder}/masks.jsonl": lines(BOXES), f"{folder}/preview.png": 9}
    dataset = Dataset.scan(write("images/a.png", output))
    assert (len(dataset), dataset.labelled, dataset.has_own_masks) == (1, False, False)


@pytest.mark.parametrize("form", ["picture", "boxes", "run lengths"])
def test_a_large_image_gets_a_coarser_grid(write, form):
    files = {
        "picture": {"masks/a.png": Image.fromarray(REGIONS.repeat(256, 0).repeat(256, 1))},
        "boxes": instances(BOXES),
        "run lengths": {"masks.jsonl": lines(EXPECTED.as_coco(1536, 2048), "a.png")},
    }[form]
    masks = Dataset.scan(write({"a.png": Image.new("L", (2048, 1536))}, files)).own_masks(0)
    assert (masks.height, masks.width) == (768, 1024)
    assert (masks.coverage(6, 8).round() == EXPECTED.coverage(6, 8)).all()


def test_compressed_run_lengths_read_as_pycocotools_wrote_them(write):
    random = np.random.default_rng(0)
    masks = Masks.encode(random.random((30, 60, 80)) < np.geomspace(1e-3, 1, 30)[:, None, None])
    files = {
        "a.png": Image.new("L", (80, 60)),
        "masks.jsonl": lines(masks.as_coco(60, 80), "a.png"),
    }
    assert Dataset.scan(write(files)).own_masks(0) == masks


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"masks/z.png": 1}, "masks/z.png matches no image"),
        ({"masks/a.png": b"text"}, "masks/a.png is not an image"),
        ({"masks/a.jpg": Image.new("L", (8, 6))}, "is a JPEG"),
        ({"masks/a.png": Image.new("L", (6, 8))}, "drawn at 6x8, but its upright image is 8x6"),
        ({"masks/a.png": 1} | instances(BOXES), "in masks/ and again in masks.json"),
        ({"masks.json": "{"}, "does not hold COCO masks"),
        ({"masks.json": '{"images": []}'}, "lacks the field 'annotations'"),
        (instances(BOXES, file_name="z.png"), "names 'z.png'"),
        (instances(BOXES, width=6, height=8), "drawn at 6x8"),
        (instances([{"image_id": 8, **BOXES[0]}]), "image_id 8 is not among"),
        (instances([{}]), "image 7 lacks the field 'bbox'"),
        (instances([{"bbox": [0.1, 0.1, 0.5, 0.5]}]), "not in pixels"),
        (instances([{"bbox": [4, 4, -2, 1]}]), "is not .x, y, width, height"),
        (instances([{"segmentation": [[0, 0, 1e12, 0, 3, 3]]}]), "far outside"),
        (instances([{"segmentation": [[0, 0, float("nan"), 0, 3, 3]]}]), "not finite"),
        (instances([coded([40, 9])]), "do not add up"),
        (instances([coded([50, -2])]), "do not add up"),
        (instances([coded("~~")]), "not COCO's compressed"),
    ],
)
def test_bad_masks_are_explained(write, files, message):
    with pytest.raises(InvalidDataset, match=message):
        Dataset.scan(write("images/a.png", files))


def test_masks_without_their_class_folders_do_not_become_a_class(write):
    masks = {f"masks/{n}.png": Image.fromarray(REGIONS) for n in (1, 2)}
    with pytest.raises(InvalidDataset, match=r"looks like the mask of cat/1\.png"):
        Dataset.scan(write("cat/1.png", "dog/2.png", masks))


@pytest.mark.skipif("L3_TEST_DATA" not in os.environ, reason="L3_TEST_DATA is not set")
def test_coco_panoptic_pictures_give_the_annotated_areas(tmp_path):
    source = Path(os.environ["L3_TEST_DATA"]) / "coco"
    shutil.copytree(source / "images", tmp_path / "images")
    shutil.copytree(source / "panoptic", tmp_path / "masks")
    dataset = Dataset.scan(tmp_path)
    areas = {
        Path(entry["file_name"]).stem: sorted(segment["area"] for segment in entry["segments_info"])
        for entry in json.loads((source / "panoptic.json").read_text())["annotations"]
    }
    assert areas == {
        Path(sample.file_name).stem: sorted(map(coco.area, dataset.own_masks(row).runs()))
        for row, sample in enumerate(dataset.samples)
    }
