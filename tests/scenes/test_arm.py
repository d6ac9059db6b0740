import csv

import numpy as np
import pytest
from PIL import Image

from l3.errors import L3Error
from l3.scenes import write_scenes
from l3.scenes.arm import FACTORS, LOOKS, ArmRenderer
from l3.scenes.writer import walk

SIZES = [6, 6, 2, 3, 3, 40, 40]


def test_each_scene_differs_from_the_last_in_two_factors_and_all_levels_occur():
    assert list(FACTORS.values()) == SIZES
    factors = walk(SIZES, 4000, np.random.default_rng(0))
    assert set((factors[1:] != factors[:-1]).sum(1)) == {2}
    assert [len(set(column)) for column in factors.T] == SIZES


def test_every_factor_shows_and_the_object_is_small_but_there():
    renderer, rng = ArmRenderer("toy"), np.random.default_rng(0)
    base = np.array([1, 1, 0, 1, 1, 8, 20])
    for change in np.eye(7, dtype=int):
        assert (renderer.render(base, rng)[0] != renderer.render(base + change, rng)[0]).any()
    areas = [(renderer.render(row, rng)[1] == 1).mean() for row in walk(SIZES, 100, rng)]
    assert 0 < min(areas) < max(areas) < 0.05


def test_a_seed_gives_the_same_factors_in_each_look_and_the_same_files_again(tmp_path):
    for look in [*LOOKS, "again"]:
        write_scenes("arm", "real" if look == "again" else look, 5, 3, tmp_path / look)

    def read(name):
        return [(tmp_path / look / name).read_bytes() for look in [*LOOKS, "again"]]

    assert len(set(read("metadata.csv"))) == 1
    *_, real, again = images = read("images/0000004.png")
    assert len(set(images)) == 3 and real == again
    assert Image.open(tmp_path / "toy/true-masks/0000004.png").size == (64, 64)
    assert len(list(csv.DictReader((tmp_path / "toy/pairs.csv").read_text().splitlines()))) == 4


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (("leg", "toy", 1, 0), "leg"),
        (("arm", "rael", 1, 0), "rael"),
        (("arm", "toy", 0, 0), "count"),
    ],
)
def test_bad_requests_write_nothing(tmp_path, arguments, named):
    with pytest.raises(L3Error, match=named):
        write_scenes(*arguments, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_folder_in_use_is_left_alone(tmp_path):
    (tmp_path / "metadata.csv").write_text("mine")
    with pytest.raises(L3Error, match="already holds files"):
        write_scenes("arm", "toy", 1, 0, tmp_path)
    assert (tmp_path / "metadata.csv").read_text() == "mine"
