"""This scores a causal layer against the true graph (Zhu et al. 2022; the L3 paper's A.1.1)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l3.tasks.causal.concepts import Concepts, Floats
from l3.tasks.causal.mic import mic_and_tic

Graph = NDArray[np.bool_]
"""A graph is an adjacency matrix, indexed by [cause, effect]."""

KINDS = ("mic", "tic")
MAX_SAMPLES = 2000
_ROUNDING = 1e-5


def hamming_distance(learnt: Graph, true: Graph) -> int:
    """Count the edges that are missing, extra or reversed. A reversed one counts once."""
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
    """Return MIC and TIC, and also their Pos, Neg and F1 if the true graph has an edge.

    `layer` predicts each factor from its learnt parents.
    """
    latents, factors = latents[:MAX_SAMPLES], [values[:MAX_SAMPLES] for values in factors]

    def agreement(read: Floats, chosen: NDArray[np.bool_]) -> list[float]:
        scalars = (
            (concepts.scalar(read, at), factors[at]) for at in np.flatnonzero(chosen).tolist()
        )
        # A factor with no parents is constant, but for rounding that differs from row to row.
        each = [mic_and_tic(a, b) if np.ptp(a) > _ROUNDING else (0, 0) for a, b in scalars]
        return np.mean(each, axis=0).tolist()

    def dimensions(chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return chosen.repeat([span.stop - span.start for span in concepts.spans])

    # Nothing can agree with a label that is the same in every image.
    varying = np.array([np.ptp(values) > 0 for values in factors])
    if not varying.any():
        return {}
    scores = dict(zip(KINDS, agreement(latents, varying), strict=True))
    if true is None:
        return scores
    effects = np.asarray(true.any(axis=0))
    causes = true.any(axis=1) & ~effects
    if (effects & varying).any() and (causes & varying).any():
        inferred, paths = latents * ~dimensions(effects), true
        while paths.any():  # Once for each link of the longest chain.
            inferred, paths = np.where(dimensions(effects), layer(inferred), latents), paths @ true
        forwards = agreement(inferred, effects & varying)
        backwards = agreement(layer(latents * ~dimensions(causes)), causes & varying)
        for name, pos, neg in zip(KINDS, forwards, backwards, strict=True):
            scores |= {f"f1_{name}": f1(pos, neg), f"pos_{name}": pos, f"neg_{name}": neg}
    return scores
