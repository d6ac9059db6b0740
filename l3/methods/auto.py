"""`auto`: tries candidates, and leaves the model as it is unless the evidence is for one."""

import copy

import torch
from torch import Tensor

from l3.classify import source_free
from l3.classify.clusters import AFTER_VOTE, ANY_MIX, EVEN_MIX, Clusters
from l3.classify.evidence import Evidence, Labelling
from l3.classify.feeds import Frozen
from l3.classify.linear import Linear
from l3.classify.verdict import CLUSTERED, MOST_IMAGES, Finding, weigh
from l3.methods import settings as of
from l3.methods.adapting import Adapting
from l3.methods.base import Inputs
from l3.workspace import Workspace

LOOKS_EVEN = 0.88
SAME_MIX = 0.15
"""The most of the target that evening out its classes may move, if they are even already."""
BOLD_PENALTY, CAUTIOUS_PENALTY, UNEVEN_PENALTY = 0.05, 0.2, 0.6
DOUBT = 0.01


class Auto(Adapting[of.Adapting]):
    chosen: str
    findings: dict[str, Finding]
    """What the last adaptation took, and what it found of each candidate."""

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        features = self.features(target.first(MOST_IMAGES), workspace)
        evidence, clusters = Evidence(self.summary, features), Clusters(self.summary, features)
        before = evidence.of(self.readout(features))
        heads: dict[str, Linear] = {"unadapted": self.readout}
        self.findings = {}

        def tried(name: str, beliefs: Tensor, penalty: float) -> Labelling:
            heads[name] = clusters.head(beliefs, self.readout, penalty)
            after = evidence.of(heads[name](features))
            self.findings[name] = weigh(evidence, before, after)
            return after

        free = clusters.beliefs(self.readout(features), ANY_MIX)
        any_mix = tried("any-mix", free, CAUTIOUS_PENALTY)
        centred = features - features.mean(0) + self.summary.centre
        evened = clusters.beliefs(self.readout(centred), EVEN_MIX)
        even_mix = tried("even-mix", evened, BOLD_PENALTY)
        moved = float((any_mix.mix - even_mix.mix).abs().sum() / 2)
        is_even = any_mix.evenness >= LOOKS_EVEN and moved <= SAME_MIX
        if not is_even:
            # Rare classes have few images to move them, and stay nearer the source's.
            tried("any-mix", free, UNEVEN_PENALTY)

        good = {Finding.IMPROVED, Finding.UNTANGLED} | ({Finding.SLIGHT} if is_even else set())
        if is_even and evidence.separation >= CLUSTERED and good & set(self.findings.values()):
            # SHOT and AaD follow clusters and push for even classes, so they have a say only here.
            vote = (evened + sum(self._opinions(features, workspace))) / 3
            tried("vote", clusters.beliefs((vote + DOUBT).log(), AFTER_VOTE), BOLD_PENALTY)
        order = ["vote", "even-mix", "any-mix"] if is_even else ["any-mix"]
        if self.findings["even-mix"] is Finding.UNTANGLED:
            order.append("even-mix")
        self.chosen = next((n for n in order if self.findings.get(n) in good), "unadapted")
        self.readout.become(heads[self.chosen])

    def _opinions(self, features: Tensor, workspace: Workspace) -> list[Tensor]:
        opinions = []
        for method in (source_free.Shot, source_free.Aad):
            network = copy.deepcopy(self.network)
            self.move(network, method, Frozen(features), workspace)
            with torch.no_grad():
                opinions.append(network(features).softmax(1))
        return opinions
