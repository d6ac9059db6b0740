"""This finds the graph under which the labels have the minimum description length.

Each factor is written as a function of its parents, plus noise. Where two factors determine each
other, the one whose values fill an even grid is cheaper to write alone, and so is the cause.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import mutual_info_score

from l3.metrics.disentanglement import discretise
from l3.tasks.causal.concepts import Concepts, Floats

MAX_ROWS = 3000
BEAM = 3
MAX_PARENTS = 5
EDGE_COST = 0.03
"""An edge must save this many nats for each image, beyond what chance would save."""
CHANCE = 8.0
HIDDEN_EDGE_COST = 0.5
"""An edge between factors that look independent costs more, since it needs paths that cancel."""
FINEST_STEP = 1e-3
"""Values are coded no more finely than this share of a factor's range."""
NOISE_BINS = 12
LEAF_SIZES = (1, 12)
"""The first suits an effect that its causes determine, and the second a noisy one."""

Parents = tuple[int, ...]
Cost = Callable[[int, Parents], float]


def search_graph(
    concepts: Concepts, values: Floats, seed: int, progress: Callable[[int, int], None]
) -> NDArray[np.bool_]:
    """Return a [cause, effect] graph, from (N, width) encoded labels in random order."""
    values, factors = values[:MAX_ROWS], range(len(concepts.names))
    edge_cost = EDGE_COST + CHANCE / len(values)
    binned = [discretise(concepts.scalar(values, factor)) for factor in factors]

    @cache
    def length(child: int, parents: Parents) -> float:
        return _code_length(concepts, values, child, parents, seed)

    @cache
    def edge(a: int, b: int) -> float:
        saved = max(length(a, ()) - length(a, (b,)), length(b, ()) - length(b, (a,)))
        # Among uneven levels, a code's length also moves by luck.
        visible = min(saved, mutual_info_score(binned[a], binned[b])) > edge_cost
        return edge_cost if visible else HIDDEN_EDGE_COST

    def cost(child: int, parents: Parents) -> float:
        return length(child, parents) + sum(edge(parent, child) for parent in parents)

    options = []
    for child in factors:
        progress(child, len(factors))
        options.append(
            {parents: cost(child, parents) for parents in _promising(child, factors, cost)}
        )
    graph = np.zeros((len(factors),) * 2, bool)
    for child, parents in enumerate(_upstream(cheapest_acyclic(options), cost, edge_cost)):
        graph[list(parents), child] = True
    return graph


def cheapest_acyclic(options: Sequence[dict[Parents, float]]) -> list[Parents]:
    """Choose each factor's parents by dynamic programming (Silander and Myllymäki 2006)."""
    subsets = np.arange(2 ** len(options))
    ranked = [sorted(costs, key=costs.__getitem__) for costs in options]
    choices, prices = [], []
    for costs, order in zip(options, ranked, strict=True):
        masks = np.array([sum(1 << parent for parent in parents) for parents in order])
        choices.append((subsets[:, None] & masks == masks).argmax(axis=1))
        prices.append(np.array([costs[parents] for parents in order])[choices[-1]].tolist())
    best = [(0.0, 0)]
    for subset in range(1, len(subsets)):
        rests = ((last, subset ^ 1 << last) for last in range(len(options)) if subset >> last & 1)
        best.append(min((best[rest][0] + prices[last][rest], last) for last, rest in rests))
    chosen: list[Parents] = [()] * len(options)
    subset = len(subsets) - 1
    while subset:
        last = best[subset][1]
        subset ^= 1 << last
        chosen[last] = ranked[last][choices[last][subset]]
    return chosen


def _promising(child: int, factors: range, cost: Cost) -> set[Parents]:
    """Return a factor's promising sets of parents, by a beam search that adds one at a time."""
    tried: set[Parents] = {()}
    beam: list[Parents] = [()]
    for _ in range(MAX_PARENTS):
        steps = {
            (old, tuple(sorted([*old, new])))
            for old in beam
            for new in factors
            if new != child and new not in old
        }
        better = {new for old, new in steps if cost(child, new) < cost(child, old)}
        tried |= better
        beam = sorted(better, key=lambda parents: (cost(child, parents), parents))[:BEAM]
    # A cycle may forbid some of a set's members.
    return {
        part for whole in tried for n in range(len(whole) + 1) for part in combinations(whole, n)
    }


def _upstream(chosen: list[Parents], cost: Cost, edge_cost: float) -> list[Parents]:
    """Move each edge from a parent that only restates its own cause to that cause."""
    for child in range(len(chosen)):
        for parent in chosen[child]:
            if len(chosen[parent]) == 1 and cost(parent, chosen[parent]) < 2 * edge_cost:
                chosen[child] = tuple(sorted({*chosen[child], *chosen[parent]} - {parent}))
    return chosen


def _code_length(
    concepts: Concepts, values: Floats, child: int, parents: Parents, seed: int
) -> float:
    """Return a factor's nats for each image, as predicted by trees that did not see that row."""
    own, numbers = values[:, concepts.spans[child]], concepts.numbers[child]
    guesses = [np.broadcast_to(own.mean(axis=0), own.shape)]
    if parents:
        given = np.hstack([values[:, concepts.spans[parent]] for parent in parents])
        guesses = [_out_of_bag(given, own, leaf, seed) for leaf in LEAF_SIZES]
    if numbers is None:
        shares = (0.99 * guess + 0.01 * own.mean(axis=0) for guess in guesses)
        return min(-np.log((share * own).sum(axis=1)).mean() for share in shares)
    step = 2 * max(np.diff(numbers).min() / np.ptp(numbers), FINEST_STEP)
    cells = ((own + 1) / step).round()
    return min(_noise_length((cells - ((g + 1) / step).round())[:, 0]) for g in guesses)


def _out_of_bag(given: Floats, own: Floats, leaf: int, seed: int) -> Floats:
    trees = ExtraTreesRegressor(
        24, min_samples_leaf=leaf, bootstrap=True, oob_score=True, random_state=seed
    )
    with warnings.catch_warnings():
        # One row in 60,000 is in every bag, and is then guessed to be 0.
        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
        trees.fit(given, own[:, 0] if own.shape[1] == 1 else own)
    return trees.oob_prediction_.reshape(own.shape)


def _noise_length(errors: Floats) -> float:
    """Return the mean code length of whole-number errors, under an equal-frequency histogram."""
    inner = np.quantile(errors, np.linspace(0, 1, NOISE_BINS + 1), method="lower")
    borders = np.unique([*inner, 0, 1, errors.max() + 1])
    counts = np.histogram(errors, borders)[0]
    shares = counts[counts > 0] / len(errors)
    return float(shares @ np.log(np.diff(borders)[counts > 0] / shares))
