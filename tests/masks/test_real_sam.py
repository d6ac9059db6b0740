"""These run SAM's real weights."""

import numpy as np
import pytest
import torch
from harness import l3, l3_json, write_shapes
from PIL import Image
from segment_anything import SamAutomaticMaskGenerator

from l3 import engine
from l3.core.settings import MaskSettings
from l3.data.dataset import Dataset
from l3.errors import WeightsUnavailable
from l3.masks.masker import Masker
from l3.masks.sam import reference
from l3.masks.sam.sam1 import load_sam
from l3.masks.sam.weights import sam_spec, weights_file
from l3.workspace import Workspace


def look_of(**settings):
    return Masker(sam_spec(MaskSettings(**settings)), Workspace())


@pytest.fixture(scope="module")
def fast():
    return look_of()


@pytest.mark.parametrize("look", ["toy", "realistic", "real"])
def test_fast_finds_the_held_object(fast, arm, look):
    dataset, object_overlap = arm(look, 12)
    masks_of = fast.extract(dataset, range(12))
    assert np.mean([object_overlap(row, masks_of(row)) for row in range(12)]) > 0.8
    assert max(len(masks_of(row)) for row in range(12)) <= 16


def test_fast_finds_the_held_object_in_mpi3d(fast, real_data):
    """There are no true masks, but a red object is the only red thing in a frame."""
    dataset, found = Dataset.scan(real_data / "mpi3d-frames/real"), []
    for row in dataset.by_content(range(len(dataset))):
        pixels = np.asarray(dataset.image(row), int)
        red = pixels[..., 0] > 2 * pixels[..., 1:].max(2) + 10
        if red.sum() > 20 and len(found) < 10:
            planes = fast.segment([dataset.image(row)])[0].coverage(64, 64) >= 0.5
            found.append(max((p & red).sum() / (p | red).sum() for p in planes) > 0.5)
    assert sum(found) >= 8


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (2000, 40), (333, 217)])
def test_any_shape_of_image_gets_masks_of_its_proportions(fast, size):
    image = Image.new("RGB", size, "grey")
    image.paste("red", (size[0] // 3, size[1] // 3, 2 * size[0] // 3, 2 * size[1] // 3))
    (masks,) = fast.segment([image])
    scale = max(masks.width, masks.height) / max(size)
    assert (masks.width, masks.height) == pytest.approx(np.multiply(size, scale), abs=32)
    if min(size) > 100:
        red = np.asarray(image)[..., 1] == 0
        planes = masks.coverage(size[1], size[0]) >= 0.5
        assert max((p & red).sum() / (p | red).sum() for p in planes) > 0.9


def test_a_batch_gives_each_image_its_own_masks(fast, arm):
    dataset, object_overlap = arm("real", 3)
    images = [dataset.image(0), Image.new("RGB", (90, 40)), dataset.image(1), dataset.image(2)]
    segmenter = fast._segmenter
    first, odd, *rest = segmenter.segment([segmenter.prepare(image) for image in images])
    assert (odd.width, odd.height) == (90, 40)
    assert all(object_overlap(row, masks) > 0.7 for row, masks in enumerate([first, *rest]))


def test_the_first_sam_loads_from_the_hub_and_from_metas_file(arm, tmp_path):
    dataset, object_overlap = arm("real", 1)
    from_hub = look_of(segmenter="sam-vit-b")
    (masks,) = from_hub.segment([dataset.image(0)])
    assert object_overlap(0, masks) > 0.7

    file = tmp_path / "sam_vit_b.pth"
    sam = load_sam("sam-vit-b", weights_file(from_hub.spec), torch.device("cpu"))
    torch.save(sam.state_dict(), file)
    from_file = look_of(segmenter="sam-vit-b", segmenter_weights=str(file))
    assert from_file.segment([dataset.image(0)]) == [masks]
    assert from_file.spec.key != from_hub.spec.key

    source = Dataset.scan(write_shapes(tmp_path / "shapes", 8, seed=1, masks=False))
    settings = {"segmenter": "sam-vit-b", "segmenter_weights": str(file), "steps": 2}
    engine.train(source, "disentangle", "l3", settings).save(tmp_path / "model")
    moved, image = file.rename(tmp_path / "moved.pth"), source.root / "images/000.png"
    assert "--weights PATH" in l3("predict", tmp_path / "model", image).stderr
    assert l3_json("predict", tmp_path / "model", image, "--weights", moved)["predictions"]
    moved.unlink()


def test_reference_is_the_packages_generator_with_its_defaults(monkeypatch):
    def with_fewer_prompts(sam, **options):
        assert set(options) == {"points_per_batch"}
        return SamAutomaticMaskGenerator(sam, points_per_side=3, **options)

    monkeypatch.setattr(reference, "SamAutomaticMaskGenerator", with_fewer_prompts)
    image = Image.new("RGB", (90, 60), "grey")
    image.paste("red", (30, 20, 60, 40))
    (masks,) = look_of(preset="reference").segment([image])
    assert any(area == pytest.approx(600, rel=0.1) for area in masks.coverage(60, 90).sum((1, 2)))


@pytest.mark.parametrize("segmenter", ["sam-vit-b", "sam2.1-tiny"])
@pytest.mark.parametrize("name", ["weights.pth", "weights.safetensors"])
def test_wrong_weights_are_named(tmp_path, segmenter, name):
    with pytest.raises(WeightsUnavailable, match=name):
        look_of(segmenter=segmenter, segmenter_weights=str(tmp_path / name))
    (tmp_path / name).write_text("<html>Not found</html>")
    look = look_of(segmenter=segmenter, segmenter_weights=str(tmp_path / name))
    with pytest.raises(WeightsUnavailable, match=name):
        look.segment([Image.new("RGB", (8, 8))])
