"""This is the base of the classifiers that adapt a trained network."""

from typing import TypeVar

from torch import Tensor
from torch.nn import functional as F

from l3.nets.transfer import take
from l3.tasks.classify.methods.linear import LinearClassifier
from l3.tasks.classify.nets import source_free
from l3.tasks.classify.nets.features import FeatureSource, FrozenFeatures
from l3.tasks.classify.nets.logistic import normalised_temperature
from l3.tasks.classify.nets.network import Network
from l3.tasks.classify.settings import (
    AdaptingClassifierSettings,
)
from l3.workspace import Workspace

S = TypeVar("S", bound=AdaptingClassifierSettings)


class AdaptingClassifier(LinearClassifier[S]):
    def self_train(
        self,
        network: Network,
        method: type[source_free.SourceFreeLoss],
        to: FeatureSource,
        shares: Tensor | None,
        workspace: Workspace,
    ) -> None:
        """Train `network` on the target's features with a source-free loss."""
        steps, rate = self.settings.adapt_steps, self.settings.adapt_learning_rate
        loss = method(network, to, steps, shares)
        self.run(
            network, loss.parameters, loss, to, steps, rate, "Adapting", workspace, [loss.kept]
        )

    def distil_head(self, data: FeatureSource, workspace: Workspace) -> None:
        """Train `network` to imitate the head, if it was cleared or the model was imported."""
        if self.network.is_cleared:
            self.network.reset()
        elif not self.body:
            return
        data = FrozenFeatures(data.all_features())
        probs = normalised_temperature(self.readout(data.all_features())).softmax(1)
        self.network.standardise(data.all_features())

        def loss(batch: Tensor) -> Tensor:
            return F.cross_entropy(self.network(data.batch(batch)), take(probs, batch))

        steps, rate, network = self.settings.steps, self.settings.learning_rate, self.network
        self.run(network, network.parameters(), loss, data, steps, rate, "Distilling", workspace)
