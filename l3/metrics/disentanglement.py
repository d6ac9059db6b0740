"""These are MIG, DCI and the FactorVAE score, on a sample of latents with known factors.

They follow Chen et al. 2018, Eastwood and Williams 2018, and Kim and Mnih 2018. Sizes and
thresholds are those of disentanglement_lib (Locatello et al. 2019). `latents` is (N, dims), and
`factors` is (N, factors), each column numbered 0, 1, … with at least two values.
"""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.int64]
DciModel = Literal["fast", "reference"]

BINS = 20
MAX_SAMPLES = 10_000
MIN_SAMPLES = 4
_MAX_WHOLE_LEVELS = 200
_MAX_FRACTIONAL_LEVELS = 40
_COLLAPSED_STD = 0.05
_TRAIN_VOTES, _TEST_VOTES, _VOTE_BATCH = 10_000, 5_000, 64


def disentanglement_scores(
    latents: NDArray[Any],
    factors: Sequence[NDArray[Any]],
    seed: int = 0,
    dci_model: DciModel = "fast",
) -> dict[str, float]:
    """Return `mig`, `dci` and `factor_vae`, leaving out any that is undefined for this input.

    Each factor is (N,) numbers or strings. Constant factors are dropped.
    """
    latents = np.asarray(latents, np.float64)
    if not np.isfinite(latents).all():
        raise ValueError("latents must be finite")
    if len(latents) < MIN_SAMPLES:
        return {}
    random = np.random.default_rng(seed)
    order = random.permutation(len(latents))
    varying = [codes for codes in map(discretise, factors) if codes.any()]
    if not varying:
        return {}
    latents, codes = latents[order], np.stack(varying, axis=1)[order]
    scores = {
        "mig": mig(latents, codes),
        "dci": dci(latents[:MAX_SAMPLES], codes[:MAX_SAMPLES], random, dci_model),
        "factor_vae": factor_vae(latents, codes, random),
    }
    return {name: float(np.clip(v, 0, 1)) for name, v in scores.items() if v is not None}


def discretise(factor: NDArray[Any]) -> Codes:
    """Number a factor's values from 0. A continuous one is first cut into equal-width bins."""
    levels, codes = np.unique(factor, return_inverse=True)
    if factor.dtype.kind not in "fiu":
        return codes
    most = _MAX_FRACTIONAL_LEVELS if (levels % 1).any() else _MAX_WHOLE_LEVELS
    if len(levels) <= max(BINS, min(most, len(factor) // 2)):
        return codes
    return np.unique(_binned(factor), return_inverse=True)[1]


def mig(latents: Floats, factors: Codes) -> float | None:
    """Return the mean gap between each factor's two most informative latents, over its entropy."""
    if latents.shape[1] < 2:
        return None
    binned = [_binned(latent) for latent in latents.T]
    gaps = []
    for factor in factors.T:
        entropy = _entropy(np.bincount(factor))
        information = sorted(
            _entropy(np.bincount(bins)) + entropy - _entropy(np.bincount(factor * BINS + bins))
            for bins in binned
        )
        gaps.append((information[-1] - information[-2]) / entropy)
    return float(np.mean(gaps))


def dci(
    latents: Floats, factors: Codes, random: np.random.Generator, model: DciModel = "fast"
) -> float | None:
    """Return DCI's disentanglement, which is high if each latent matters to one factor only."""
    if factors.shape[1] < 2:
        return None
    # Trees work in float32, where a large offset or a tiny scale would merge values.
    spread = np.ptp(latents, axis=0)
    scaled = (latents - latents.min(axis=0)) / np.where(spread > 0, spread, 1)
    importances = [_importances(scaled, factor, random, model) for factor in factors.T]
    return disentanglement(np.stack(importances, axis=1))


def disentanglement(importances: Floats) -> float:
    """Return DCI's score from the (dims, factors) importance of each latent to each factor."""
    if not importances.any():
        return 0.0
    entropies = np.array([_entropy(row + 1e-11) for row in importances])
    purity = 1 - entropies / np.log(importances.shape[1])
    return float(np.average(purity, weights=importances.sum(axis=1)))


def factor_vae(latents: Floats, factors: Codes, random: np.random.Generator) -> float | None:
    """Return how often a batch's least varying latent identifies the factor that is held fixed.

    The first half of the rows fits the majority-vote classifier, and the second half tests it.
    """
    if factors.shape[1] < 2:
        return None
    spread = latents.std(axis=0, ddof=1)
    active = spread >= _COLLAPSED_STD
    if not active.any():
        return 0.0
    scaled = ((latents - latents.mean(axis=0))[:, active] / spread[active]).astype(np.float32)
    half = len(latents) // 2
    taught = _votes(scaled[:half], factors[:half], _TRAIN_VOTES, random)
    tested = _votes(scaled[half:], factors[half:], _TEST_VOTES, random)
    if taught is None or tested is None:
        return None
    return float(tested[taught.argmax(axis=0), np.arange(active.sum())].sum() / tested.sum())


def _votes(
    latents: NDArray[np.float32], factors: Codes, count: int, random: np.random.Generator
) -> Codes | None:
    """Return (factors, dims) votes, or None if some factor has no two rows that share a value."""
    votes = np.zeros((factors.shape[1], latents.shape[1]), np.int64)
    for tally, factor in zip(votes, factors.T, strict=True):
        sizes = np.bincount(factor)
        shared = factor[sizes[factor] > 1]
        if not len(shared):
            return None
        by_value, starts = np.argsort(factor, kind="stable"), sizes.cumsum() - sizes
        values = random.choice(shared, -(-count // len(votes)))[:, None]
        for chunk in np.array_split(values, len(values) // 256 + 1):
            members = random.integers(sizes[chunk], size=(len(chunk), _VOTE_BATCH))
            steadiest = latents[by_value[starts[chunk] + members]].var(axis=1).argmin(axis=1)
            tally += np.bincount(steadiest, minlength=len(tally))
    return votes


def _importances(
    latents: Floats, factor: Codes, random: np.random.Generator, model: DciModel
) -> Floats:
    # scikit-learn takes a second to import, which prediction should not pay.
    from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

    if factor.min() == factor.max():
        return np.zeros(latents.shape[1])
    seed = int(random.integers(2**31))
    if model == "reference":
        trees = GradientBoostingClassifier(random_state=seed)
    else:
        trees = RandomForestClassifier(10, max_features=None, min_samples_leaf=5, random_state=seed)
    with warnings.catch_warnings():
        # In a small sample, a factor with 40 levels has few rows of each.
        warnings.filterwarnings("ignore", "The number of unique classes")
        trees.fit(latents, factor)
    return np.abs(np.nan_to_num(trees.feature_importances_))


def _binned(values: NDArray[Any]) -> Codes:
    edges = np.linspace(values.min(), values.max(), BINS + 1)
    return np.digitize(values, edges[1:-1])


def _entropy(weights: NDArray[Any]) -> float:
    shares = weights[weights > 0] / weights.sum()
    return float(-(shares * np.log(shares)).sum())
