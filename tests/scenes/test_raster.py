import numpy as np
import pytest

from l3.scenes import solids
from l3.scenes.raster import Raster
from l3.scenes.studio import Lighting, Shot, Surface

SIDE = 24


@pytest.mark.parametrize("seed", range(5))
def test_each_sample_shows_what_its_ray_meets_first_even_of_triangles_that_pass_the_camera(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform((-30, -30, -1), (90, 90, 4), (12, 3, 3))
    wanted = {}
    for row, column in np.ndindex(SIDE, SIDE):
        hits = []
        for index, (a, b, c) in enumerate(corners):
            u, v, depth = np.linalg.solve(np.array([a - b, a - c, (column, row, 1)]).T, a)
            if min(u, v, 1 - u - v, depth) > 0 and np.cross(b - a, c - a) @ a < 0:
                hits.append((depth, index, (1 - u - v, u, v)))
        if hits:
            wanted[row * SIDE + column] = min(hits)
    nearness = np.zeros(SIDE**2)
    samples, triangles, weights = Raster(corners, SIDE).nearest(nearness)
    assert wanted and sorted(samples) == sorted(wanted)
    depths, indices, shares = zip(*map(wanted.get, samples), strict=True)
    assert triangles.tolist() == list(indices)
    assert np.allclose(weights, shares) and np.allclose(1 / nearness[samples], depths)


def test_no_crack_opens_where_edges_run_through_samples():
    a, b, c, d = np.array([(2, 2, 1), (2, 9, 1), (9, 9, 1), (9, 2, 1)]) * 0.3
    covered = Raster(np.array([(a, b, c), (a, c, d)]), SIDE).samples
    assert {row * SIDE + column for row in range(3, 9) for column in range(3, 9)} <= set(covered)


def test_a_shadow_falls_away_from_the_lamp_and_is_labelled_floor():
    lighting = Lighting((1, 1, 1), np.array([[(-9, 0, 9), (0, 0, 0)]]), shadow=0.5)
    floor = Surface(solids.bowl([(1e-6, 0), (20, 0)]), 1, (1, 1, 1))
    cube = Surface(solids.hull(solids.prism(4, 0.7, 0.5) + np.array([0, 0, 0.5])), 2, (1, 0, 0))
    stage = Shot(48, 40, np.array([0, -1, 6]), np.zeros(3), lighting).with_surfaces([floor])
    light, labels = stage.expose([cube], floor=1)
    left, middle, right = (24, 12), (23, 24), (24, 35)
    assert [labels[at] for at in (left, middle, right)] == [1, 2, 1]
    assert np.allclose(
        [light[at] for at in (left, middle, right)], [(1, 1, 1), (1, 0, 0), [0.5] * 3], atol=0.02
    )
    assert np.allclose(stage.expose([], floor=1)[0], 1)
