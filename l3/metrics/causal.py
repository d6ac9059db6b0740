"""Scores of a causal layer against the true graph (Zhu et al. 2022; the L3 paper's A.1.1)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l3.causal.concepts import Concepts, Floats
from l3.metrics.mic import mic_and_tic

Graph = NDArray[np.bool_]
"""[cause, effect]."""

MAX_SAMPLES = 2000
_ROUNDING = 1e-5


def hamming_distance(learnt: Graph, true: Graph) -> int:
    """Edges that are missing, extra or reversed. A reversed one counts once."""
    wrong = learnt != true
    return int(np.triu(wrong | wrong.T).sum())


def f1(positive: float, negative: float) -> float:
    total = positive + 1 - negative
    return 2 * positive * (1 - negative) / total if total else 0.0


def causal_scores(
    concepts: Concepts,
    latents: Floats,
    factors: Sequence[NDArray[Any]],
    layer: Callable[[Floats], Floats],
    true: Graph | None,
) -> dict[str, float]:
    """`layer` gives each factor from its learnt parents. Pos and Neg need a graph with an edge."""
    latents, factors = latents[:MAX_SAMPLES], [values[:MAX_SAMPLES] for values in factors]

    def agreement(read: Floats, chosen: NDArray[np.integer]) -> Floats:
        scalars = ((concepts.scalar(read, factor), factors[factor]) for factor in chosen)
        # A factor with no parents is constant, but for rounding that differs from row to row.
        each = [mic_and_tic(a, b) if np.ptp(a) > _ROUNDING else (0, 0) for a, b in scalars]
        return np.mean(each, axis=0)

    def dimensions(chosen: NDArray[np.integer]) -> NDArray[np.bool_]:
        inside = np.zeros(concepts.width, bool)
        inside[np.r_[*(concepts.spans[factor] for factor in chosen)]] = True
        return inside

    mic, tic = agreement(latents, np.arange(len(factors)))
    scores = {"mic": mic, "tic": tic}
    if true is not None and true.any():
        effects = np.flatnonzero(true.any(axis=0))
        causes = np.flatnonzero(true.any(axis=1) & ~true.any(axis=0))
        inferred, paths = latents * ~dimensions(effects), true
        while paths.any():  # Once for each link of the longest chain.
            inferred, paths = np.where(dimensions(effects), layer(inferred), latents), paths @ true
        backwards = agreement(layer(latents * ~dimensions(causes)), causes)
        for name, pos, neg in zip(
            ("mic", "tic"), agreement(inferred, effects), backwards, strict=True
        ):
            scores |= {f"f1_{name}": f1(pos, neg), f"pos_{name}": pos, f"neg_{name}": neg}
    return {name: float(value) for name, value in scores.items()}
