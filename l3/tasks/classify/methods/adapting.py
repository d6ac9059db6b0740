"""The classifiers that adapt a trained network: SHOT and AaD with no source, and ADDA with it."""

from typing import TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

from l3.data.inputs import Inputs
from l3.methods.alignment.distances import Critic
from l3.tasks.classify.methods.linear import LinearClassifier
from l3.tasks.classify.nets import source_free
from l3.tasks.classify.nets.features import Feed, Frozen
from l3.tasks.classify.nets.logistic import usually_sharp
from l3.tasks.classify.nets.network import BOTTLENECK, Network
from l3.tasks.classify.settings import (
    AdaptingClassifierSettings,
    AddaClassifierSettings,
    SourceFreeSettings,
)
from l3.workspace import Workspace

S = TypeVar("S", bound=AdaptingClassifierSettings)


class Adapting(LinearClassifier[S]):
    def move(
        self,
        network: Network,
        method: type[source_free.Objective],
        to: Feed,
        shares: Tensor | None,
        workspace: Workspace,
    ) -> None:
        steps, rate = self.settings.adapt_steps, self.settings.adapt_learning_rate
        loss = method(network, to, steps, shares)
        self.run(
            network, loss.parameters, loss, to, steps, rate, "Adapting", workspace, [loss.kept]
        )

    def imitate(self, feed: Feed, workspace: Workspace) -> None:
        """Where `network` was cleared, or the model was imported, it learns the head's answers."""
        if self.network.is_cleared:
            self.network.reset()
        elif not self.body:
            return
        feed = Frozen(feed.whole())
        beliefs = usually_sharp(self.readout(feed.whole())).softmax(1)
        self.network.standardise(feed.whole())

        def loss(batch: Tensor) -> Tensor:
            return F.cross_entropy(self.network(feed.batch(batch)), beliefs[batch])

        steps, rate, network = self.settings.steps, self.settings.learning_rate, self.network
        self.run(network, network.parameters(), loss, feed, steps, rate, "Imitating", workspace)


class Shot(Adapting[SourceFreeSettings]):
    OBJECTIVE: type[source_free.Objective] = source_free.Shot

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        self.imitate(feed := self.feed(target, workspace), workspace)
        self.move(self.network, self.OBJECTIVE, feed, target.class_shares, workspace)
        self.readout.become(self.network.folded())


class Aad(Shot):
    OBJECTIVE = source_free.Aad


class Adda(Adapting[AddaClassifierSettings]):
    """Tzeng et al. 2017: under a frozen head, the target learns to pass for the source."""

    def adapt_beside(self, target: Inputs, source: Inputs, workspace: Workspace) -> None:
        network, targets = self.network, self.feed(target, workspace)
        if self.body or network.is_cleared:
            self.imitate(self.feed(source, workspace), workspace)
        critic = Critic(BOTTLENECK, workspace.device)
        # With dropout on, as the target has it, or that alone would give the domain away.
        with torch.no_grad():
            sources = network.train().embed(self.features(source, workspace))

        def loss(batch: Tensor) -> Tensor:
            real = sources[torch.randint(len(sources), batch.shape)]
            return critic.passing_loss(real, network.embed(targets.batch(batch)))

        steps, rate = self.settings.adapt_steps, self.settings.adapt_learning_rate
        trained = network.below_head
        self.run(network, trained, loss, targets, steps, rate, "Adapting", workspace, critic.kept)
        self.readout.become(network.folded())
