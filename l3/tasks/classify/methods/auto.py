"""`auto`: tries candidates, and leaves the model as it is unless the evidence is for one."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from l3.data.inputs import Inputs
from l3.tasks.classify.methods.adapting import AdaptingClassifier
from l3.tasks.classify.nets import clusters, source_free
from l3.tasks.classify.nets.clusters import ClusteringConfig, Clusters, log_odds
from l3.tasks.classify.nets.features import FrozenFeatures
from l3.tasks.classify.nets.logistic import LinearHead, normalised_temperature
from l3.tasks.classify.nets.summary import SourceSummary
from l3.tasks.classify.settings import SourceFreeSettings
from l3.tasks.classify.verdict.evidence import Evidence, PredictedLabels
from l3.tasks.classify.verdict.rules import CLUSTERED, MOST_IMAGES, Finding, weigh
from l3.workspace import Workspace

LOOKS_EVEN, LOOKS_EVEN_NO_STATS = 0.88, 0.9
SAME_MIX = 0.15
"""The most of the target that evening out its classes may move, if they are even already."""
BOLD_PENALTY, CAUTIOUS_PENALTY, UNEVEN_PENALTY = 0.05, 0.2, 0.6
VOTE_SMOOTHING = 0.01
GUESS_IMAGES = 5
"""What an imported head's weights count for in a class's mean, against the target's images."""
GOOD = {Finding.IMPROVED, Finding.UNTANGLED, Finding.COHERENT}

Vote = Callable[[Tensor, ClusteringConfig], Tensor]
"""From one candidate's beliefs to those that SHOT and AaD have had their say in."""


class AutoClassifier(AdaptingClassifier[SourceFreeSettings]):
    chosen: str
    findings: dict[str, Finding]
    """What the last adaptation took, and what it found of each candidate."""

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        features, shares = self.features(target.first(MOST_IMAGES), workspace), target.class_shares
        candidates = Candidates(self.summary, self.readout, features, shares)

        def vote(probs: Tensor, config: ClusteringConfig) -> Tensor:
            self.distil_head(FrozenFeatures(features), workspace)
            for method in (source_free.ShotLoss, source_free.AadLoss):
                network = copy.deepcopy(self.network)
                self.self_train(network, method, FrozenFeatures(features), shares, workspace)
                with torch.no_grad():
                    probs = probs + network(features).softmax(1)
            return candidates.clusters.probabilities(
                (probs / 3 + VOTE_SMOOTHING).log(), config, shares
            )

        if shares is not None:
            self.chosen = _with_shares(candidates, shares, vote)
        else:
            self.chosen = (
                _with_source_stats if self.summary.has_source_stats else _without_source_stats
            )(candidates, vote)
        self.findings = candidates.findings
        self.readout.copy_from(candidates.heads[self.chosen])


class Candidates:
    """The candidates so far, and what the evidence says of each."""

    def __init__(
        self, summary: SourceSummary, head: LinearHead, features: Tensor, shares: Tensor | None
    ) -> None:
        judged_by = self.summary = summary
        if not summary.has_source_stats:
            judged_by = SourceSummary.guessed(head, features)
            self.summary = SourceSummary.guessed(head, features, GUESS_IMAGES)
        self.features, self.head = features, head
        self.evidence = Evidence(judged_by, features, shares)
        self.clusters = Clusters(self.summary, features)
        self.before = self.evidence.of(head(features))
        self.heads = {"unadapted": head}
        self.findings: dict[str, Finding] = {}

    def logits(self, centre: Tensor | None = None) -> Tensor:
        """To start from. With `centre`, the target's mean is first moved there."""
        if not self.summary.has_source_stats:
            return normalised_temperature(self.head(self.features))
        moved = self.features if centre is None else self.features - self.features.mean(0) + centre
        return self.head(moved)

    def fit(self, name: str, probs: Tensor, penalty: float) -> PredictedLabels:
        return self.add(name, self.clusters.head(probs, self.head, penalty))

    def add(self, name: str, head: LinearHead) -> PredictedLabels:
        after = self.evidence.of(head(self.features))
        self.heads[name], self.findings[name] = head, weigh(self.evidence, self.before, after)
        return after

    def first(self, order: list[str], good: set[Finding], otherwise: str = "unadapted") -> str:
        return next((name for name in order if self.findings.get(name) in good), otherwise)


def _with_source_stats(candidates: Candidates, vote: Vote) -> str:
    free = candidates.clusters.probabilities(candidates.logits(), clusters.ANY_MIX)
    any_mix = candidates.fit("any-mix", free, CAUTIOUS_PENALTY)
    balanced = candidates.clusters.probabilities(
        candidates.logits(candidates.summary.centre), clusters.EVEN_MIX
    )
    even_mix = candidates.fit("even-mix", balanced, BOLD_PENALTY)
    moved = float((any_mix.mix - even_mix.mix).abs().sum() / 2)
    is_even = any_mix.evenness >= LOOKS_EVEN and moved <= SAME_MIX
    if not is_even:
        # Rare classes have few images to move them, and stay nearer the source's.
        candidates.fit("any-mix", free, UNEVEN_PENALTY)

    good = GOOD | ({Finding.SLIGHT} if is_even else set())
    if (
        is_even
        and candidates.evidence.separation >= CLUSTERED
        and good & set(candidates.findings.values())
    ):
        # SHOT and AaD follow clusters and push for even classes, so they have a say only here.
        candidates.fit("vote", vote(balanced, clusters.AFTER_VOTE), BOLD_PENALTY)
    order = ["vote", "even-mix", "any-mix"] if is_even else ["any-mix"]
    if candidates.findings["even-mix"] is Finding.UNTANGLED:
        order.append("even-mix")
    return candidates.first(order, good)


def _without_source_stats(candidates: Candidates, vote: Vote) -> str:
    """A weak model's own count of classes is uneven, so the test is whether they will even out."""
    free = candidates.clusters.probabilities(candidates.logits(), clusters.NO_STATS_ANY_MIX)
    any_mix = candidates.fit("any-mix", free, CAUTIOUS_PENALTY)
    balanced = candidates.clusters.probabilities(candidates.logits(), clusters.NO_STATS_EVEN_MIX)
    even_mix = candidates.fit("even-mix", balanced, BOLD_PENALTY)
    good = GOOD | {Finding.SLIGHT}
    # One class is cut into several even ones as neatly as several are told apart.
    is_even = even_mix.evenness >= LOOKS_EVEN_NO_STATS and any_mix.evenness >= 0.7
    if not is_even or even_mix.cohesion < any_mix.cohesion - 0.04:
        return candidates.first(["any-mix"], good)
    if candidates.findings["even-mix"] in good:
        candidates.fit("vote", vote(balanced, clusters.NO_STATS_AFTER_VOTE), BOLD_PENALTY)
    return candidates.first(["vote", "even-mix", "any-mix"], good)


def _with_shares(candidates: Candidates, shares: Tensor, vote: Vote) -> str:
    """The user is believed: at the least, Bayes' rule moves each class's logit by its share."""
    summary, head = candidates.summary, candidates.head
    candidates.add(
        "given-prior", LinearHead(head.weight, head.bias + log_odds(shares) / summary.sharpness)
    )
    config = clusters.GIVEN_MIX if summary.has_source_stats else clusters.NO_STATS_EVEN_MIX
    probs = candidates.clusters.probabilities(
        candidates.logits(shares @ summary.means), config, shares
    )

    def fit(name: str, probs: Tensor) -> None:
        fitted = candidates.clusters.head(probs, head, BOLD_PENALTY)
        candidates.add(name, LinearHead(fitted.weight, fitted.bias + log_odds(shares)))

    fit("given-mix", probs)
    good = GOOD | {Finding.SLIGHT}
    if candidates.findings["given-mix"] in good and candidates.evidence.separation >= CLUSTERED / 2:
        fit("vote", vote(probs, clusters.NO_STATS_AFTER_VOTE))
    unchanged = not log_odds(shares).abs().max() > 1e-3
    return candidates.first(
        ["vote", "given-mix"], good, "unadapted" if unchanged else "given-prior"
    )
