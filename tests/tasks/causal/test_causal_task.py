from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch

from l3.data.dataset import Dataset
from l3.data.labels import Labels, not_held_out
from l3.errors import InvalidSettings
from l3.tasks.causal import deci
from l3.tasks.causal.concepts import Concepts
from l3.tasks.causal.labels import read_causal_factors
from l3.tasks.causal.scores import f1, hamming_distance
from l3.tasks.causal.search import cheapest_acyclic, search_graph
from l3.tasks.causal.settings import CausalVaeSettings
from l3.tasks.causal.task import Causal
from l3.workspace import Workspace

EDGES = [["fuel", "heat"], ["heat", "steam"], ["kind", "heat"]]


def labelled(graph=None, **columns):
    found = {name: np.unique(values, return_inverse=True) for name, values in columns.items()}
    levels = {name: list(map(str, values)) for name, (values, _) in found.items()}
    codes = np.stack([codes for _, codes in found.values()], axis=1)
    rows = np.arange(len(codes))
    return Labels(rows, levels, codes, rows, np.empty((0, 2), int), graph)


def stove(seed, count=600):
    """fuel and kind cause heat, which causes steam. Paint does nothing."""
    rng = np.random.default_rng(seed)
    fuel, kind = rng.integers(10, size=count), rng.choice(["coal", "wood"], count)
    heat = fuel * np.where(kind == "coal", 3, 1) + rng.integers(2, size=count)
    steam = (heat**2 / 8).round() + rng.integers(3, size=count)
    paint = rng.choice(["blue", "green", "red"], count)
    return labelled(EDGES, fuel=fuel, heat=heat, kind=kind, paint=paint, steam=steam)


def named(concepts, graph):
    return [[concepts.names[a], concepts.names[b]] for a, b in np.argwhere(graph)]


def searched(labels):
    concepts = Concepts(labels.levels)
    return named(concepts, search_graph(concepts, concepts.encode(labels), 0, lambda *_: None))


@pytest.fixture(scope="module")
def task():
    torch.manual_seed(0)
    labels = stove(0)
    task = Causal(labels.levels, CausalVaeSettings(mechanism_steps=700))
    assert task.edges == []
    task.fit(lambda: task.supervision(labels), replace(labels, graph=None), Workspace())
    return task


def test_the_true_graph_is_found_and_scores_well(task):
    labels = stove(0)
    scores = task.score(task.supervision(labels), labels, seed=0)
    assert task.edges == EDGES
    assert (scores["shd"], scores["neg_mic"], scores["neg_tic"]) == (0, 0, 0)
    assert min(scores["pos_mic"], scores["f1_mic"], scores["mic"], scores["probe"]) > 0.9


def test_a_graph_that_points_backwards_scores_badly(task):
    backwards = replace(stove(0), graph=[edge[::-1] for edge in EDGES])
    scores = task.score(task.supervision(backwards), backwards, seed=0)
    assert scores["shd"] == 3
    assert scores["neg_mic"] > 0.9
    assert scores["f1_mic"] == scores["pos_mic"] == 0


def test_pos_does_not_peek_at_the_effects(task):
    labels = stove(0)
    latents = task.supervision(labels)
    latents[:, 0] = latents[:, 0].flip(0)
    assert task.score(latents, labels, seed=0)["pos_mic"] < 0.5


def test_without_a_true_graph_nothing_is_scored_against_one(task):
    labels = replace(stove(0), graph=None)
    scores = task.score(task.supervision(labels), labels, seed=0)
    assert {name for name in scores if "/" not in name} == {"mic", "tic", "probe"}


def test_an_intervention_moves_its_effects_and_nothing_else(task):
    latents = task.supervision(stove(0))[:50]
    seen = [row["factors"] for row in task.describe(latents)]
    for before, after in zip(seen, task.intervene(latents, {"Fuel": "8"}), strict=True):
        heat = 24.5 if before["kind"] == "coal" else 8.5
        assert (after["fuel"], after["kind"], after["paint"]) == (
            8,
            before["kind"],
            before["paint"],
        )
        assert after["heat"] == pytest.approx(heat, abs=2.5)
        assert after["steam"] == pytest.approx(heat**2 / 8 + 1, abs=14)
    assert task.intervene(latents, {"steam": 5.5}) == [row | {"steam": 5.5} for row in seen]


def test_setting_a_cause_to_what_was_read_changes_nothing(task):
    latents = task.supervision(stove(0))[:50]
    latents += 0.05 * torch.randn(latents.shape, generator=torch.Generator().manual_seed(0))
    for row, described in zip(latents.split(1), task.describe(latents), strict=True):
        seen = described["factors"]
        assert task.intervene(row, {"fuel": seen["fuel"], "kind": seen["kind"]}) == [seen]


def test_a_factor_that_is_constant_in_the_target_costs_nothing(task):
    everything = stove(0)
    labels = everything.renumbered(np.flatnonzero(everything.column("kind") == 0))
    assert task.score(task.supervision(labels), labels, seed=0)["mic"] > 0.9


@pytest.mark.parametrize(
    ("do", "message"),
    [
        ({"fual": 1}, "Did you mean 'fuel'"),
        ({"fuel": 10}, "from 0 to 9"),
        ({"fuel": "nan"}, "from 0 to 9"),
        ({"kind": "gas"}, "coal, wood"),
        ({"fuel": 1, "FUEL": 2}, "twice"),
    ],
)
def test_bad_interventions_are_explained(do, message):
    with pytest.raises(InvalidSettings, match=message):
        Concepts(stove(0).levels).settings(do)


def test_independent_factors_get_no_edges():
    a, b, c = np.random.default_rng(0).integers(7, size=(3, 300))
    assert searched(labelled(a=a, b=b / 3, c=np.array(list("abcdefg"))[c])) == []


@pytest.mark.parametrize("seed", range(10))
def test_independent_factors_with_uneven_levels_get_no_edges(seed):
    a, b = np.random.default_rng(seed).choice([0, 15, 30, 45, 90, 180], (2, 1000))
    assert searched(labelled(a=a, b=b)) == []


def test_of_two_factors_that_determine_each_other_the_even_one_is_the_cause():
    even = np.random.default_rng(0).integers(8, size=200)
    assert searched(labelled(a=even, b=even**3)) == [["a", "b"]]
    assert searched(labelled(a=even**3, b=even)) == [["b", "a"]]


def test_flows_graph_is_found(real_data, tmp_path):
    from l3.data.formats.archive import unpack

    unpack(real_data / "causal-flow" / "flow_noise.zip", tmp_path / "flow")
    flow = Dataset.scan(tmp_path / "flow")
    labels = read_causal_factors(flow, training=True)
    assert (len(labels), labels.graph) == (6874, None)
    edges = searched(labels.renumbered(not_held_out(flow, labels)))
    assert [edge for edge in edges if edge != ["ball", "flow"]] == flow.index.graph


def test_deci_finds_a_noisy_nonlinear_edge(monkeypatch):
    monkeypatch.setattr(deci, "MAX_ROUNDS", 8)
    torch.manual_seed(0)
    cause, noise = np.random.default_rng(0).uniform(-1, 1, (2, 2000))
    labels = labelled(a=(cause**2 + noise / 10).round(3), b=cause.round(3))
    concepts = Concepts(labels.levels)
    graph = deci.learn_graph(
        concepts, torch.tensor(concepts.encode(labels)).float(), lambda *_: None
    )
    assert named(concepts, graph) == [["b", "a"]]


def test_a_cycle_loses_its_weakest_edge():
    chances = np.array([[0, 0.9, 0.2], [0, 0, 0.6], [0.7, 0, 0]])
    assert np.argwhere(deci.likely_acyclic(chances)).tolist() == [[0, 1], [2, 0]]


@pytest.mark.parametrize("seed", range(10))
def test_the_cheapest_graph_is_that_of_trying_all(seed):
    rng = np.random.default_rng(seed)
    options = [
        {p: rng.random() for p in [(), (a,), (b,), (a, b)]} for a, b in [(1, 2), (0, 2), (0, 1)]
    ]

    def price(chosen):
        graph = np.array([[a in parents for parents in chosen] for a in range(3)])
        cyclic = np.linalg.matrix_power(graph, 3).any()
        return np.inf if cyclic else sum(o[p] for o, p in zip(options, chosen, strict=True))

    assert tuple(cheapest_acyclic(options)) == min(product(*options), key=price)


def test_closed_forms():
    chain = np.eye(3, k=1, dtype=bool)
    assert [hamming_distance(g, chain) for g in (chain, chain.T, ~np.tri(3, dtype=bool))] == [
        0,
        2,
        1,
    ]
    assert [f1(1, 0), f1(0.5, 0), f1(0.8, 0.2), f1(0, 1)] == pytest.approx([1, 2 / 3, 0.8, 0])
