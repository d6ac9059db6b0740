import itertools

import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from l3.errors import InvalidDataset
from l3.metrics.disentanglement import (
    discretise,
    disentanglement,
    disentanglement_scores,
    factor_vae,
    mig,
)
from l3.metrics.tables import score_tables

FACTORS = np.array(list(itertools.product(range(4), range(2), range(3))) * 20)
NOISE = np.random.default_rng(0).normal(size=(len(FACTORS), 3))
PERFECT = {"mig": 1, "dci": 1, "factor_vae": 1}


def scores(latents, factors=FACTORS, **options):
    return disentanglement_scores(latents, list(factors.T), **options)


@pytest.mark.parametrize("model", ["fast", "reference"])
def test_the_factors_themselves_score_one_in_any_order_and_scale(model):
    latents = np.c_[FACTORS[:, ::-1] * [-3, 0.5, 40] + 1e9, np.zeros(len(FACTORS))]
    assert scores(latents, dci_model=model) == pytest.approx(PERFECT, abs=1e-3)


def test_noise_scores_at_chance():
    result = scores(NOISE)
    assert result["mig"] < 0.05 and result["dci"] < 0.05 and result["factor_vae"] < 0.55


def test_a_repeated_latent_closes_its_factors_gap():
    assert scores(FACTORS[:, [0, 0, 1, 2]])["mig"] == pytest.approx(2 / 3)


def test_a_latent_with_one_of_two_bits_gives_half_the_gap():
    assert scores(np.c_[FACTORS[:, 0] // 2, FACTORS[:, 1:]])["mig"] == pytest.approx(2.5 / 3)


def test_one_latent_for_two_factors():
    result = scores(np.c_[FACTORS[:, 0] * 2 + FACTORS[:, 1], FACTORS[:, 2]])
    assert result["dci"] == pytest.approx(2 / 3 * (1 - np.log(2) / np.log(3)) + 1 / 3, abs=0.01)
    assert result["factor_vae"] <= 2 / 3 + 1e-9


def test_mig_agrees_with_scikit_learns_mutual_information():
    latents = FACTORS + 0.4 * NOISE + 0.3 * FACTORS[:, ::-1]
    bins = [np.digitize(z, np.histogram(z, 20)[1][:-1]) for z in latents.T]
    gaps = [
        np.diff(sorted(mutual_info_score(f, z) for z in bins))[-1] / mutual_info_score(f, f)
        for f in FACTORS.T
    ]
    assert mig(latents, FACTORS) == pytest.approx(np.mean(gaps))


def test_dci_and_factor_vae_agree_with_disentanglement_lib():
    """The figures are from its code at 86a644d: DCI on the same rows, the other on fresh ones."""

    def entangled(rows):
        random = np.random.default_rng(0)
        factors = random.integers((4, 2, 3), size=(rows, 3))
        mixing = [[1, 0, 0.7, 0.1], [2.2, 0.3, 0, 1], [0, 0.6, 0.97, 0.7]]
        return factors @ mixing + 0.4 * random.normal(size=(rows, 4)), factors

    assert scores(*entangled(2000), dci_model="reference")["dci"] == pytest.approx(0.1907, abs=2e-3)
    assert factor_vae(*entangled(100_000), np.random.default_rng(0)) == pytest.approx(
        0.72, abs=0.02
    )


@pytest.mark.parametrize(
    ("importances", "score"),
    [([[1, 0], [0, 1]], 1), ([[0.5, 0.5], [0.5, 0.5]], 0), ([[0.5, 0.5], [0.5, 0], [0, 0.5]], 0.5)],
)
def test_dci_of_known_importances(importances, score):
    assert disentanglement(np.array(importances, float)) == pytest.approx(score, abs=1e-6)


def test_collapsed_latents():
    assert scores(np.ones((len(FACTORS), 3))) == pytest.approx(dict.fromkeys(PERFECT, 0))
    assert scores(FACTORS * 0.01)["factor_vae"] == 0


def test_scores_that_are_not_defined_are_left_out():
    assert scores(NOISE[:3], FACTORS[:3]) == scores(NOISE, FACTORS * 0) == {}
    assert set(scores(NOISE, FACTORS * [1, 0, 0])) == {"mig"}
    assert set(scores(NOISE[:, :1])) == {"dci", "factor_vae"}
    assert set(scores(NOISE[:8], np.arange(16).reshape(8, 2))) == {"mig", "dci"}


@pytest.mark.parametrize("seed", range(12))
def test_tiny_inputs_give_fractions(seed):
    random = np.random.default_rng(seed)
    rows = 4 + 3 * seed
    latents = random.normal(size=(rows, 3)) * random.choice([0, 1e-30, 1, 1e30], 3)
    result = scores(latents, np.c_[random.integers([2, 40], size=(rows, 2)), random.random(rows)])
    assert {"mig", "dci"} <= set(result)
    assert all(0 <= value <= 1 for value in result.values())


def test_the_seed_decides():
    assert scores(FACTORS + NOISE) == scores(FACTORS + NOISE) != scores(FACTORS + NOISE, seed=1)


def test_only_continuous_factors_are_binned():
    assert discretise(np.arange(400) % 40).max() == 39
    assert discretise(np.linspace(0, 1, 400)).max() == 19


@pytest.fixture
def scored(tmp_path):
    def scored(latents, factors):
        (tmp_path / "z.csv").write_text(latents)
        (tmp_path / "f.csv").write_text(factors)
        return score_tables(tmp_path / "z.csv", tmp_path / "f.csv")

    return scored


def table(header, form, step=1):
    rows = [form.format(*row, n=n, name="xyz"[row[2]]) for n, row in enumerate(FACTORS)]
    return "\n".join([header, *rows[::step]])


@pytest.mark.parametrize(
    ("latents", "factors"),
    [
        (table("a,b,c", "{}.5,{}e1,{}"), table("p,q,r", "{},{},{name}")),
        (table("", "{}.5,{},{}"), table("", "{},{},{}")),
        (table(",0,1,2", "{n},{}.5,{},{}"), table(",p,q,r", "{n},{},{},{}")),
        (table("\ufeffa;b;c", "{},5;{},25;{}"), table("p;q;r", "{};{};{}")),
        (table("file_name,a,b,c", "{n},{},{},{}"), table("p,q,r,File Name", "{},{},{},{n}", -1)),
    ],
    ids=["clean", "no header", "pandas", "excel", "matched by name"],
)
def test_tables(scored, latents, factors):
    assert scored(latents, factors) == (pytest.approx(PERFECT, abs=1e-3), len(FACTORS))


@pytest.mark.parametrize(
    ("latents", "factors", "message"),
    [
        ("a,b\n1,2", "p\n1\n2", "z.csv has 1 rows and f.csv has 2"),
        ("a,b\n1,2", "p\n1", "needs 4"),
        ("a,b" + "\n1,2" * 3 + "\n1,nan", "p" + "\n1" * 4, "z.csv, line 5: b is 'nan'"),
        ("a,b" + "\n1,2" * 4, "p,q\n1,1\n2,1\n,1\n3,1", "f.csv, line 4: p is ''"),
        ("a,b" + "\n1,2" * 4, "p" + "\n1" * 4, "No factor of f.csv varies"),
        ("file_name,a\nx,1", "file_name,p\ny,1", "f.csv has no row for 'x'"),
        ("file_name,a\nx,1\nx,2", "file_name,p\nx,1", "2 rows for 'x'"),
    ],
)
def test_bad_tables_are_explained(scored, latents, factors, message):
    with pytest.raises(InvalidDataset, match=message):
        scored(latents, factors)
