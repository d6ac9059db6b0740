"""`dann` is a VAE on pixels that trains on both domains with DANN's loss."""

import torch
from torch import Tensor

from l3.data.inputs import Inputs
from l3.methods.alignment.losses import DannLoss
from l3.methods.pixels.conv import unit_pixels
from l3.methods.pixels.training import FEATURES
from l3.methods.pixels.vae import PixelVae
from l3.nets.precision import fast_precision
from l3.tasks.disentangle.settings import VaeDannSettings
from l3.workspace import Workspace


class DannVae(PixelVae[VaeDannSettings]):
    def fit_beside(
        self, source: Inputs, supervision: Tensor, target: Inputs, workspace: Workspace
    ) -> None:
        sources, targets = self.table(source, workspace), self.table(target, workspace)
        alignment = DannLoss(self.settings, FEATURES, layer_norm=True).to(workspace.device)

        def loss(batch: Tensor) -> Tensor:
            pixels = unit_pixels(*sources[self.objective.images(supervision, batch)])
            others = unit_pixels(*targets[torch.randint(len(target), (len(pixels),))])
            with fast_precision(workspace.device):
                of_source, of_target = self.features(torch.cat([pixels, others])).chunk(2)
                task = self.task_loss(pixels, of_source, supervision, batch)
            return task + alignment.step(of_source, of_target)

        count = self.objective.count(supervision, len(source))
        self.train_on(loss, count, workspace, alignment.parameters(), [alignment.strengths])
