"""What the L3 paper compares with: a β-VAE on the target, DANN and ADDA, all on pixels."""

import torch
from torch import Tensor, nn

from l3.data.inputs import Inputs
from l3.methods.alignment.distances import (
    discriminator,
    domain_loss,
    reversed_gradient,
    rising_strengths,
)
from l3.methods.pixels.conv import unit_pixels
from l3.methods.pixels.training import FEATURES, PixelAdda
from l3.methods.pixels.vae import PixelVae
from l3.nets.precision import fast_precision
from l3.tasks.disentangle.settings import BetaVaeSettings, VaeAddaSettings, VaeDannSettings
from l3.workspace import Workspace


class BetaVae(PixelVae[BetaVaeSettings]):
    """It learns each domain from nothing, so the source tells it nothing about the target."""

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        self.load_state_dict(BetaVae(self.settings, 0, None).state_dict())
        self.fit(target, torch.empty(0), workspace)


class Dann(PixelVae[VaeDannSettings]):
    """Ganin and Lempitsky 2015: a discriminator's reversed gradient hides the domain."""

    def fit_beside(
        self, source: Inputs, supervision: Tensor, target: Inputs, workspace: Workspace
    ) -> None:
        sources, targets = self.table(source, workspace), self.table(target, workspace)
        # Unbounded, features would grow without end to raise the critic's loss.
        critic = nn.Sequential(nn.LayerNorm(FEATURES), discriminator(FEATURES)).to(workspace.device)
        strengths = rising_strengths(self.settings.steps)

        def loss(batch: Tensor) -> Tensor:
            pixels = unit_pixels(*sources[self.relations.images(supervision, batch)])
            others = unit_pixels(*targets[torch.randint(len(target), (len(pixels),))])
            with fast_precision(workspace.device):
                features = self.features(torch.cat([pixels, others]))
                task = self.task_loss(pixels, features[: len(pixels)], supervision, batch)
            turned = reversed_gradient(features, next(strengths)).float()
            return task + self.settings.domain_weight * domain_loss(*critic(turned).chunk(2))

        count = self.relations.count(supervision, len(source))
        self.train_on(loss, count, workspace, critic.parameters(), [strengths])


class Adda(PixelVae[VaeAddaSettings], PixelAdda[VaeAddaSettings]):
    pass
