"""`adda` adapts a classifier adversarially, which needs the source's images."""

from functools import partial

import torch

from l3.data.inputs import Inputs
from l3.methods.alignment.adversarial import AddaLoss
from l3.tasks.classify.methods.adapting import AdaptingClassifier
from l3.tasks.classify.nets.network import BOTTLENECK
from l3.tasks.classify.settings import AddaClassifierSettings
from l3.workspace import Workspace


class AddaClassifier(AdaptingClassifier[AddaClassifierSettings]):
    """ADDA trains the bottleneck under a frozen head, until the target looks like the source."""

    def adapt_beside(self, target: Inputs, source: Inputs, workspace: Workspace) -> None:
        network, targets = self.network, self.feature_source(target, workspace)
        if self.body or network.is_cleared:
            self.distil_head(self.feature_source(source, workspace), workspace)
        adda = AddaLoss(BOTTLENECK, workspace.device)
        # The source also gets dropout, or dropout alone would give the domain away.
        with torch.no_grad():
            sources = network.train().embed(self.features(source, workspace))

        loss = partial(adda, sources, lambda batch: network.embed(targets.batch(batch)))
        steps, rate = self.settings.adapt_steps, self.settings.adapt_learning_rate
        trained = network.below_head
        self.run(network, trained, loss, targets, steps, rate, "Adapting", workspace, adda.kept)
        self.readout.copy_from(network.folded())
