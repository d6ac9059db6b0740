from itertools import combinations

import numpy as np
import pytest
import torch
from sklearn.metrics import mutual_info_score

from l3.metrics.shift import LatentSpread
from l3.tasks.causal.mic import characteristic, mic_and_tic

X = np.linspace(0, 1, 1000)
WAVE = np.sin(10 * np.pi * X) + X


@pytest.mark.parametrize(
    ("noise", "mic", "total"), [(0, 1, 67.6612), (1, 0.505717, 28.7498)], ids=["clean", "noisy"]
)
def test_minepys_own_example(noise, mic, total):
    y = WAVE + noise * np.random.RandomState(0).uniform(-1, 1, 1000)
    assert len(characteristic(X, y)) == 148
    assert mic_and_tic(X, y) == pytest.approx((mic, total / 148), abs=1e-6)


def test_closed_forms():
    assert mic_and_tic(X, np.ones(1000)) == (0, 0)
    assert mic_and_tic(X, np.exp(-X)) == pytest.approx((1, 1), abs=1e-3)
    rare = X > 0.75  # At best, a grid holds its entropy: of one in four, in bits.
    assert mic_and_tic(X, rare)[0] == pytest.approx(2 - 0.75 * np.log2(3))
    assert mic_and_tic(*np.random.default_rng(0).random((2, 1000)))[0] < 0.16


@pytest.mark.parametrize("seed", range(5))
def test_it_agrees_with_trying_every_cut(seed):
    """24 points allow grids of 2x2, 2x3 and 3x2."""
    rng = np.random.default_rng(seed)
    x = rng.permutation(24)
    y = (x + 8 * rng.normal(size=24)).argsort().argsort()

    def best(cut, even, columns, rows):
        grids = (np.digitize(cut, borders) for borders in combinations(range(1, 24), columns - 1))
        return max(mutual_info_score(grid, even * rows // 24) for grid in grids) / np.log(2)

    wanted = [max(best(x, y, c, r), best(y, x, r, c)) for r, c in [(2, 2), (2, 3), (3, 2)]]
    assert characteristic(x, y) == pytest.approx(wanted)


def test_the_distance_between_domains_has_its_closed_form():
    latents = torch.tensor([[3.0, 4], [3, -4], [-3, 4], [-3, -4]])
    spread = LatentSpread(2)
    spread.fit(latents)
    assert spread.distance(latents) == pytest.approx(0, abs=1e-6)
    assert spread.distance(latents + torch.tensor([0, 10])) == pytest.approx(2)
    assert spread.distance(latents * torch.tensor([0, 1])) == pytest.approx(3 / 5)
