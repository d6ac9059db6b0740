import numpy as np
import pytest
from PIL import Image

from l3.data.masks import Masks
from l3.methods.roles.matching import ABSENT, Roles
from l3.methods.roles.moments import CENTRE, COLOUR, OUTLINE, STRETCH, frame, tokens_of
from l3.methods.roles.palette import Palette
from l3.methods.roles.transport import appearance_map, transport_map


def scene(*boxes):
    """Each box is (left, top, width, height, colour)."""
    pixels, planes = np.zeros((64, 64, 3), np.uint8), np.zeros((len(boxes), 64, 64), bool)
    for plane, (left, top, width, height, colour) in zip(planes, boxes, strict=True):
        plane[top : top + height, left : left + width] = True
        pixels[plane] = colour
    return tokens_of(Image.fromarray(pixels), Masks.encode(planes))


def test_a_rectangles_token_has_its_closed_form():
    (token,) = scene((32, 8, 24, 8, (255, 51, 0)))
    assert token[CENTRE] == pytest.approx([44 / 32 - 1, 12 / 32 - 1])
    assert frame(token[STRETCH]) == pytest.approx(np.diag([24, 8]) / 32 / 12**0.5)
    assert token[COLOUR] == pytest.approx([1, 0.2, 0])
    assert token[OUTLINE][:4] == pytest.approx(0, abs=1e-9)


def test_single_pixels_and_no_masks_give_finite_tokens():
    assert np.isfinite(scene((0, 0, 1, 1, 9), (0, 5, 64, 1, 9))).all()
    speck = np.zeros((1, 900, 900), bool)
    speck[0, 5, 5] = True
    assert np.isfinite(tokens_of(Image.new("RGB", (900, 900)), Masks.encode(speck))).all()
    assert len(scene()) == 0


def test_roles_follow_parts_through_shuffled_stray_and_missing_masks():
    rng, scenes, parts = np.random.default_rng(0), [], []
    for index in range(120):
        floor, post = (0, 40, 64, 24, 80), (30, 10, 4, 24, 200)
        ball = (rng.integers(20), rng.integers(30), 6, 6, rng.integers(256, size=3))
        stray = (36 + rng.integers(6), rng.integers(30), 20, 1 + rng.integers(3), 20)
        own = [scene(box)[0] for box in [floor, post, ball, stray][: (3, 4, 3, 2)[index % 4]]]
        order = rng.permutation(len(own))
        scenes.append(np.array(own)[order])
        parts.append(np.append(order, ABSENT))
    matches = Roles.discover(scenes, 8).match(scenes)
    named = np.array([part[match] for part, match in zip(parts, matches, strict=True)])
    assert sorted(named[0]) == [0, 1, 2]
    assert ((named == named[0]) | (named == ABSENT)).all()
    assert 30 <= (named == ABSENT).sum() <= 33


def test_transport_gives_the_goals_covariance_and_leaves_an_equal_one_alone():
    start, goal = (m @ m.T for m in np.random.default_rng(0).normal(size=(2, 4, 9)))
    moved = transport_map(start, goal)
    assert moved @ start @ moved.T == pytest.approx(goal)
    assert moved == pytest.approx(moved.T)
    assert transport_map(start, start) == pytest.approx(np.eye(4))


def test_a_role_that_is_sometimes_absent_does_not_drift_to_another_mask():
    rng = np.random.default_rng(0)

    def scenes(ground):
        for index in range(200):
            x, side = rng.integers(20, 26), rng.integers(6, 9)
            floor, face = (0, 44, 64, 20, ground), (x, 20, side, side, 200)
            whole = (x - 2, 18, side + 6, side + 9, 200)
            yield np.concatenate([scene(floor), scene(face if index % 3 else whole)])

    target = list(scenes(160))
    roles = Roles.discover(list(scenes(80)), 2)
    assert (roles.adapted(target).match(target) == roles.match(list(scenes(80)))).mean() > 0.98


def test_a_palettes_spare_places_explain_nothing():
    covariances = np.stack([np.eye(3) / 1e4, np.eye(3)])
    padded = Palette(np.zeros((2, 3)), covariances, np.array([1.0, 0]))
    alone = Palette(np.zeros((1, 3)), covariances[:1], np.ones(1))
    assert padded.explain(np.full((5, 3), 0.5)) == pytest.approx(
        alone.explain(np.full((5, 3), 0.5))
    )


def test_colours_move_under_a_highlight_but_one_colour_is_not_spread_over_three():
    rng = np.random.default_rng(0)

    def looks(kinds, contrast, glare=0.0):
        colours = 0.4 + contrast * np.eye(4)[rng.integers(kinds, size=600)]
        return (
            colours
            + 0.004 * rng.normal(size=(600, 4))
            + glare * rng.normal(size=(600, 1)) * [1, 1, 1, 0]
        )

    def is_moved(source, target):
        noise = np.eye(4) / 1e4
        there, here = ((part.mean(0), np.cov(part.T) + noise) for part in (source, target))
        return appearance_map(here, there, Palette.of(source[:, :3]), target)[1].any()

    assert is_moved(looks(3, 0.2, glare=0.04), looks(3, 0.2, glare=0.13) + 0.1)
    assert not is_moved(looks(3, 0.06), looks(1, 0.06) - 0.05)
