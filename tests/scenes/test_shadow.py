import numpy as np
import pytest

from l3.data.dataset import Dataset
from l3.scenes import write_scenes
from l3.scenes.shadow import SEGMENTS, Pointlight, Sunlight

FREE = ["shape", "colour", "size", "light_position", "light_colour"]
BASE = np.array([1, 2, 3, 5, 1])


@pytest.mark.parametrize("scene", [Sunlight, Pointlight])
def test_changing_a_cause_changes_the_image_and_just_the_effects_in_the_graph(scene):
    renderer = scene("original")

    def image(factors):
        return renderer.render(factors, np.random.default_rng(0))[0]

    for name, step in zip(FREE, np.eye(5, dtype=int), strict=True):
        before, after = renderer.labels(BASE), renderer.labels(BASE + step)
        effects = {effect for cause, effect in scene.EDGES if cause == name}
        assert {key for key in before if before[key] != after[key]} == {name, *effects}
        assert (image(BASE) != image(BASE + step)).any()


@pytest.mark.parametrize("scene", [Sunlight, Pointlight])
def test_the_labelled_shadow_is_where_the_traced_one_falls(scene):
    image, truth = scene("original").render(BASE, np.random.default_rng(0))
    brightness = image.mean(axis=2)
    shadow, floor = (brightness[truth == SEGMENTS[part]] for part in ("shadow", "floor"))
    assert len(shadow) > 100
    assert np.quantile(shadow, 0.8) < np.quantile(floor, 0.02)


def test_looks_share_their_labels_and_bring_the_graph(tmp_path):
    for look in ("original", "metal"):
        write_scenes("pointlight", look, 4, 0, tmp_path / look)
    original, metal = (Dataset.scan(tmp_path / look) for look in ("original", "metal"))
    assert (original.index.levels, original.index.graph) == (metal.index.levels, metal.index.graph)
    assert original.index.graph == sorted(map(list, Pointlight.EDGES))
    assert np.abs(np.subtract(original.image(0), metal.image(0), dtype=int)).mean() > 15
