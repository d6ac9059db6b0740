"""The classifiers that see both domains' images, and make their embeddings look alike."""

import torch
from torch import Tensor

from l3.data.inputs import Inputs
from l3.methods.alignment import losses as gaps
from l3.tasks.classify.methods.linear import Erm, errors
from l3.tasks.classify.nets.network import BOTTLENECK
from l3.tasks.classify.settings import AligningClassifierSettings
from l3.workspace import Workspace


class Aligning(Erm[AligningClassifierSettings]):
    GAP: type[gaps.Gap]

    def fit_beside(
        self, source: Inputs, supervision: Tensor, target: Inputs, workspace: Workspace
    ) -> None:
        sources, targets = self.feed(source, workspace), self.feed(target, workspace)
        labels = supervision.to(workspace.device)
        self.learnt_from.append(len(target))
        gap = self.GAP(self.settings, BOTTLENECK).to(workspace.device)

        def loss(batch: Tensor) -> Tensor:
            others = torch.randint(len(targets), batch.shape)
            both = torch.cat([sources.batch(batch), targets.batch(others)])
            ours, theirs = self.network.embed(both).chunk(2)
            return errors(self.network.head(ours), labels[batch]).mean() + gap.loss(ours, theirs)

        self.learn(sources, labels, loss, workspace, gap.parameters(), [gap.strengths])


class Ddc(Aligning):
    GAP = gaps.Ddc


class Dan(Aligning):
    GAP = gaps.Dan


class Coral(Aligning):
    GAP = gaps.Coral


class Hafn(Aligning):
    GAP = gaps.Hafn


class Dann(Aligning):
    GAP = gaps.Dann
