"""This classifier trains on both domains at once, with DDC, DAN, CORAL, HAFN or DANN."""

import torch
from torch import Tensor

from l3.data.inputs import Inputs
from l3.methods.alignment.losses import alignment_loss
from l3.nets.transfer import take
from l3.tasks.classify.methods.linear import Erm, errors
from l3.tasks.classify.nets.network import BOTTLENECK
from l3.tasks.classify.settings import AligningClassifierSettings
from l3.workspace import Workspace


class AligningClassifier(Erm[AligningClassifierSettings]):
    def fit_beside(
        self, source: Inputs, supervision: Tensor, target: Inputs, workspace: Workspace
    ) -> None:
        sources, targets = (
            self.feature_source(source, workspace),
            self.feature_source(target, workspace),
        )
        labels = supervision.to(workspace.device)
        self.dataset_sizes.append(len(target))
        alignment = alignment_loss(self.settings, BOTTLENECK).to(workspace.device)

        def loss(batch: Tensor) -> Tensor:
            others = torch.randint(len(targets), batch.shape)
            both = torch.cat([sources.batch(batch), targets.batch(others)])
            of_source, of_target = self.network.embed(both).chunk(2)
            task = errors(self.network.head(of_source), take(labels, batch)).mean()
            return task + alignment.step(of_source, of_target)

        self.learn(sources, labels, loss, workspace, alignment.parameters(), [alignment.strengths])
