"""`auto`: tries candidates, and leaves the model as it is unless the evidence is for one."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from l3.data.inputs import Inputs
from l3.tasks.classify.methods.adapting import Adapting
from l3.tasks.classify.nets import clusters as recipes
from l3.tasks.classify.nets import source_free
from l3.tasks.classify.nets.clusters import Clusters, Recipe, log_odds
from l3.tasks.classify.nets.features import Frozen
from l3.tasks.classify.nets.logistic import Linear, usually_sharp
from l3.tasks.classify.nets.summary import SourceSummary
from l3.tasks.classify.settings import SourceFreeSettings
from l3.tasks.classify.verdict.evidence import Evidence, Labelling
from l3.tasks.classify.verdict.rules import CLUSTERED, MOST_IMAGES, Finding, weigh
from l3.workspace import Workspace

LOOKS_EVEN, LOOKS_EVEN_BLIND = 0.88, 0.9
SAME_MIX = 0.15
"""The most of the target that evening out its classes may move, if they are even already."""
BOLD_PENALTY, CAUTIOUS_PENALTY, UNEVEN_PENALTY = 0.05, 0.2, 0.6
DOUBT = 0.01
GUESS_IMAGES = 5
"""What an imported head's weights count for in a class's mean, against the target's images."""
GOOD = {Finding.IMPROVED, Finding.UNTANGLED, Finding.COHERENT}

Vote = Callable[[Tensor, Recipe], Tensor]
"""From one candidate's beliefs to those that SHOT and AaD have had their say in."""


class Auto(Adapting[SourceFreeSettings]):
    chosen: str
    findings: dict[str, Finding]
    """What the last adaptation took, and what it found of each candidate."""

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        features, shares = self.features(target.first(MOST_IMAGES), workspace), target.class_shares
        trials = Trials(self.summary, self.readout, features, shares)

        def vote(beliefs: Tensor, recipe: Recipe) -> Tensor:
            self.imitate(Frozen(features), workspace)
            for method in (source_free.Shot, source_free.Aad):
                network = copy.deepcopy(self.network)
                self.move(network, method, Frozen(features), shares, workspace)
                with torch.no_grad():
                    beliefs = beliefs + network(features).softmax(1)
            return trials.clusters.beliefs((beliefs / 3 + DOUBT).log(), recipe, shares)

        if shares is not None:
            self.chosen = _with_shares(trials, shares, vote)
        else:
            self.chosen = (_with_source if self.summary.is_known else _blind)(trials, vote)
        self.findings = trials.findings
        self.readout.become(trials.heads[self.chosen])


class Trials:
    """The candidates so far, and what the evidence says of each."""

    def __init__(
        self, summary: SourceSummary, head: Linear, features: Tensor, shares: Tensor | None
    ) -> None:
        judged_by = self.summary = summary
        if not summary.is_known:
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
        if not self.summary.is_known:
            return usually_sharp(self.head(self.features))
        moved = self.features if centre is None else self.features - self.features.mean(0) + centre
        return self.head(moved)

    def fit(self, name: str, beliefs: Tensor, penalty: float) -> Labelling:
        return self.add(name, self.clusters.head(beliefs, self.head, penalty))

    def add(self, name: str, head: Linear) -> Labelling:
        after = self.evidence.of(head(self.features))
        self.heads[name], self.findings[name] = head, weigh(self.evidence, self.before, after)
        return after

    def first(self, order: list[str], good: set[Finding], otherwise: str = "unadapted") -> str:
        return next((name for name in order if self.findings.get(name) in good), otherwise)


def _with_source(trials: Trials, vote: Vote) -> str:
    free = trials.clusters.beliefs(trials.logits(), recipes.ANY_MIX)
    any_mix = trials.fit("any-mix", free, CAUTIOUS_PENALTY)
    evened = trials.clusters.beliefs(trials.logits(trials.summary.centre), recipes.EVEN_MIX)
    even_mix = trials.fit("even-mix", evened, BOLD_PENALTY)
    moved = float((any_mix.mix - even_mix.mix).abs().sum() / 2)
    is_even = any_mix.evenness >= LOOKS_EVEN and moved <= SAME_MIX
    if not is_even:
        # Rare classes have few images to move them, and stay nearer the source's.
        trials.fit("any-mix", free, UNEVEN_PENALTY)

    good = GOOD | ({Finding.SLIGHT} if is_even else set())
    if is_even and trials.evidence.separation >= CLUSTERED and good & set(trials.findings.values()):
        # SHOT and AaD follow clusters and push for even classes, so they have a say only here.
        trials.fit("vote", vote(evened, recipes.AFTER_VOTE), BOLD_PENALTY)
    order = ["vote", "even-mix", "any-mix"] if is_even else ["any-mix"]
    if trials.findings["even-mix"] is Finding.UNTANGLED:
        order.append("even-mix")
    return trials.first(order, good)


def _blind(trials: Trials, vote: Vote) -> str:
    """A weak model's own count of classes is uneven, so the test is whether they will even out."""
    free = trials.clusters.beliefs(trials.logits(), recipes.BLIND_ANY_MIX)
    any_mix = trials.fit("any-mix", free, CAUTIOUS_PENALTY)
    evened = trials.clusters.beliefs(trials.logits(), recipes.BLIND_EVEN_MIX)
    even_mix = trials.fit("even-mix", evened, BOLD_PENALTY)
    good = GOOD | {Finding.SLIGHT}
    # One class is cut into several even ones as neatly as several are told apart.
    is_even = even_mix.evenness >= LOOKS_EVEN_BLIND and any_mix.evenness >= 0.7
    if not is_even or even_mix.cohesion < any_mix.cohesion - 0.04:
        return trials.first(["any-mix"], good)
    if trials.findings["even-mix"] in good:
        trials.fit("vote", vote(evened, recipes.BLIND_AFTER_VOTE), BOLD_PENALTY)
    return trials.first(["vote", "even-mix", "any-mix"], good)


def _with_shares(trials: Trials, shares: Tensor, vote: Vote) -> str:
    """The user is believed: at the least, Bayes' rule moves each class's logit by its share."""
    summary, head = trials.summary, trials.head
    trials.add("given-prior", Linear(head.weight, head.bias + log_odds(shares) / summary.sharpness))
    recipe = recipes.GIVEN_MIX if summary.is_known else recipes.BLIND_EVEN_MIX
    beliefs = trials.clusters.beliefs(trials.logits(shares @ summary.means), recipe, shares)

    def fit(name: str, beliefs: Tensor) -> None:
        fitted = trials.clusters.head(beliefs, head, BOLD_PENALTY)
        trials.add(name, Linear(fitted.weight, fitted.bias + log_odds(shares)))

    fit("given-mix", beliefs)
    good = GOOD | {Finding.SLIGHT}
    if trials.findings["given-mix"] in good and trials.evidence.separation >= CLUSTERED / 2:
        fit("vote", vote(beliefs, recipes.BLIND_AFTER_VOTE))
    unchanged = not log_odds(shares).abs().max() > 1e-3
    return trials.first(["vote", "given-mix"], good, "unadapted" if unchanged else "given-prior")
