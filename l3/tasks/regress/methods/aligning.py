"""This regressor trains on both domains at once, with DDC, DAN, CORAL, HAFN or DANN."""

import torch
from torch import Tensor

from l3.data.inputs import Inputs
from l3.methods.alignment.losses import alignment_loss
from l3.methods.pixels.training import FEATURES
from l3.nets.transfer import take
from l3.tasks.regress.methods.pixels import PixelRegressor
from l3.tasks.regress.settings import AligningRegressorSettings
from l3.workspace import Workspace


class AligningRegressor(PixelRegressor[AligningRegressorSettings]):
    def fit_beside(
        self, source: Inputs, supervision: Tensor, target: Inputs, workspace: Workspace
    ) -> None:
        sources, targets = self.table(source, workspace), self.table(target, workspace)
        wanted = supervision.to(workspace.device)
        alignment = alignment_loss(self.settings, FEATURES).to(workspace.device)

        def loss(batch: Tensor) -> Tensor:
            others = torch.randint(len(target), batch.shape)
            both = torch.cat([*sources[batch], *targets[others]])
            of_source, of_target = self.embed(both).chunk(2)
            between = alignment.step(of_source, of_target)
            return self.error(of_source, take(wanted, batch)) + between

        self.train_on(loss, len(source), workspace, alignment.parameters(), [alignment.strengths])
