"""These are the maximal and total information coefficients (Reshef et al. 2011 and 2016).

This is the approximation of the first paper, with minepy's conventions, and a TIC that is a mean.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

EXPONENT = 0.6
CLUMPS_PER_COLUMN = 15

Codes = NDArray[np.int64]


def mic_and_tic(x: NDArray[Any], y: NDArray[Any]) -> tuple[float, float]:
    cells = characteristic(x, y)
    return float(cells.max()), float(cells.mean())


def characteristic(x: NDArray[Any], y: NDArray[Any]) -> NDArray[np.float64]:
    """Return the best normalised mutual information on a grid of each size, flattened."""
    budget = int(max(len(x) ** EXPONENT, 4))
    sides = np.arange(2, budget // 2 + 1)
    best = np.maximum(_with_even_rows(x, y, budget), _with_even_rows(y, x, budget).T)
    return best[np.outer(sides, sides) <= budget].clip(0, 1)


def _with_even_rows(x: NDArray[Any], y: NDArray[Any], budget: int) -> NDArray[np.float64]:
    """Return scores at [rows - 2, columns - 2], with y cut evenly and x at the best places."""
    x_values = np.unique(x, return_inverse=True)[1]
    _, y_values, y_counts = np.unique(y, return_inverse=True, return_counts=True)
    scores = np.zeros((budget // 2 - 1,) * 2)
    for wanted in range(2, budget // 2 + 1):
        rows, most = _even_parts(y_counts, wanted)[y_values], budget // wanted
        clumps = _clumps(x_values, rows)
        if clumps.max() >= CLUMPS_PER_COLUMN * most:
            clumps = _even_parts(np.bincount(clumps), CLUMPS_PER_COLUMN * most)[clumps]
        if rows.any() and clumps.any():
            limits = np.minimum(np.arange(2, most + 1), rows.max() + 1)
            scores[wanted - 2, : most - 1] = _information(clumps, rows, most) / np.log(limits)
    return scores


def _even_parts(counts: Codes, parts: int) -> Codes:
    """Assign consecutive groups of these sizes to nearly equal parts, and never split a group."""
    left, size, part, places = int(counts.sum()), 0, 0, []
    goal = left / parts
    for count in counts.tolist():
        if size and abs(size + count - goal) >= abs(size - goal):
            part, size = part + 1, 0
            goal = left / (parts - part)
        places.append(part)
        size, left = size + count, left - count
    return np.array(places)


def _clumps(x_values: Codes, rows: Codes) -> Codes:
    """Number the runs along x that stay in one row. An x in several rows is its own clump."""
    count = x_values.max() + 1
    lowest, highest = np.full(count, rows.max()), np.zeros(count, np.int64)
    np.minimum.at(lowest, x_values, rows)
    np.maximum.at(highest, x_values, rows)
    kinds = np.where(lowest == highest, lowest, -1 - np.arange(count))
    return np.r_[0, np.cumsum(kinds[1:] != kinds[:-1])][x_values]


def _information(clumps: Codes, rows: Codes, most: int) -> NDArray[np.float64]:
    """Return the best mutual information with at most 2, 3, … `most` columns.

    It is found by dynamic programming over the clumps' borders.
    """
    below = np.zeros((clumps.max() + 2, rows.max() + 1), np.int64)
    np.add.at(below, (clumps + 1, rows), 1)
    below = below.cumsum(axis=0)
    inside = (below[None] - below[:, None]).clip(0)
    n_log_n = xlogy(*[np.arange(len(rows) + 1)] * 2)
    # A cost at [a, b] is the entropy of the rows between two borders, times their number.
    costs = n_log_n[inside.sum(axis=2)] - n_log_n[inside].sum(axis=2)
    costs[np.tril_indices(len(costs), -1)] = np.inf
    least, found = costs[0], []
    for _ in range(most - 1):
        least = (least[:, None] + costs).min(axis=0)
        found.append(costs[0, -1] - least[-1])
    return np.array(found) / len(rows)
