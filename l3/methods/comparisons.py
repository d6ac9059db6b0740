"""What the L3 paper compares with: a β-VAE on the target, DANN and ADDA, all on pixels."""

import torch
from torch import Tensor, nn

from l3.methods import settings as of
from l3.methods.base import Inputs
from l3.methods.loop import optimise
from l3.methods.pixel_vae import FEATURES, PixelVae
from l3.nets.alignment import (
    Critic,
    discriminator,
    domain_loss,
    reversed_gradient,
    rising_strengths,
)
from l3.nets.conv import unit_pixels
from l3.nets.precision import fast_precision
from l3.workspace import Workspace


class BetaVae(PixelVae[of.BetaVae]):
    """It learns each domain from nothing, so the source tells it nothing about the target."""

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        self.load_state_dict(BetaVae(self.settings, 0, None).state_dict())
        self.fit(target, torch.empty(0), workspace)


class Dann(PixelVae[of.Dann]):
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

        self.train_on(loss, self.relations.count(supervision, len(source)), workspace, critic)


class Adda(PixelVae[of.Adda]):
    """Tzeng et al. 2017: the trained encoder learns to pass the target off as the source."""

    def adapt_beside(self, target: Inputs, source: Inputs, workspace: Workspace) -> None:
        targets, critic = self.table(target, workspace), Critic(FEATURES, workspace.device)
        sources = self.each_image(self.features, source, workspace).to(workspace.device)
        centre, spread = sources.mean(0), sources.var(0).mean().sqrt().clamp_min(1e-6)

        def loss(batch: Tensor) -> Tensor:
            with fast_precision(workspace.device):
                features = self.features(unit_pixels(*targets[batch])).float()
            real = (sources[torch.randint(len(source), (len(batch),))] - centre) / spread
            return critic.passing_loss(real, (features - centre) / spread)

        optimise(
            self.features.parameters(),
            loss,
            len(target),
            steps=self.settings.adapt_steps,
            batch_size=2 * self.settings.batch_size,
            learning_rate=self.settings.adapt_learning_rate,
            stage="Adapting",
            workspace=workspace,
        )
