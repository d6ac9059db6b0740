import numpy as np
import pytest
from harness import l3_json, write_classes
from PIL import Image

import l3
from l3 import engine
from l3.cli.destinations import OutFolder
from l3.cli.explaining import explain
from l3.cli.inputs import match_maps
from l3.core.pixels import OWN_PIXELS
from l3.core.progress import silent
from l3.errors import InvalidDataset, InvalidImage


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root, settings = tmp_path_factory.mktemp("explain"), {"backbone": "timm/resnet18.a1_in1k"}
    source = l3.Dataset.scan(write_classes(root / "source", 12, seed=1))
    l3.train(source, "classify", None, settings | {"steps": 1}).save(root / "file")
    return root / "file", root / "source/000.png"


def test_explain_draws_and_correlates_with_maps_of_any_size_and_depth(trained, tmp_path):
    file, image = trained
    heat = l3.Predictor(engine.load(file)).explain([Image.open(image)])[0]["grad_cam"]
    large = Image.fromarray(np.float32(heat)).resize((140, 70), Image.Resampling.BILINEAR)
    (tmp_path / "maps").mkdir()
    Image.fromarray(np.uint16(60000 * np.asarray(large))).save(tmp_path / "maps/000.tiff")
    arguments = ["--attention", tmp_path / "maps", "--out", tmp_path / "out"]
    found = l3_json("explain", file, image, *arguments)
    assert found["rank_correlation"] > 0.9 > found["centre_correlation"]
    assert Image.open(found["predictions"][0]["picture"]).size == (384, 384)


def test_a_map_in_colour_is_refused(trained, tmp_path):
    file, image = trained
    with pytest.raises(InvalidImage, match="in colour"):
        named = {"a": image}
        explain(file, named, OWN_PIXELS, None, named, OutFolder(tmp_path, "explain"), silent)
    assert not any(tmp_path.iterdir())


def test_maps_are_matched_by_name_and_folder(tmp_path):
    for name in ("bike/1.png", "mug/1.png", "bike/2.png", "3.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    images = {name: tmp_path / "photos" / name for name in ("mug/1.jpg", "mug/3.jpg", "mug/2.jpg")}
    with pytest.raises(InvalidDataset, match=r"mug/2\.jpg needs"):
        match_maps(images, tmp_path)
    del images["mug/2.jpg"]
    expected = [tmp_path / "mug/1.png", tmp_path / "3.png"]
    assert list(match_maps(images, tmp_path).values()) == expected
