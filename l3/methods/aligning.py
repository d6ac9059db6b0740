"""The classifiers that see both domains' images, and make their embeddings look alike."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn

from l3.classify.network import BOTTLENECK
from l3.methods import settings as of
from l3.methods.base import Inputs
from l3.methods.linear_classifier import Erm, errors
from l3.nets import alignment
from l3.workspace import Workspace

S = TypeVar("S", bound=of.Aligning)
Gap = Callable[[Tensor, Tensor, float], Tensor]
"""Of the source's and the target's embeddings, and a strength that rises from 0 to 1."""


class Aligning(Erm[S]):
    @abstractmethod
    def gap(self, device: torch.device) -> tuple[Gap, list[nn.Parameter]]:
        """The loss between domains, and any parameters of its own."""

    def fit_beside(
        self, source: Inputs, supervision: Tensor, target: Inputs, workspace: Workspace
    ) -> None:
        sources, targets = self.feed(source, workspace), self.feed(target, workspace)
        labels = supervision.to(workspace.device)
        strengths = alignment.rising_strengths(self.settings.steps)
        gap, helpers = self.gap(workspace.device)

        def loss(batch: Tensor) -> Tensor:
            others = torch.randint(len(targets), batch.shape)
            both = torch.cat([sources.batch(batch), targets.batch(others)])
            ours, theirs = self.network.embed(both).chunk(2)
            task = errors(self.network.head(ours), labels[batch]).mean()
            return task + self.settings.domain_weight * gap(ours, theirs, next(strengths))

        self.learn(sources, labels, loss, workspace, helpers)


class Ddc(Aligning[of.Aligning]):
    """Tzeng et al. 2014, with the Gaussian kernel that the DCDAN paper gives it."""

    KERNELS: tuple[float, ...] = alignment.ONE_KERNEL

    def gap(self, device: torch.device) -> tuple[Gap, list[nn.Parameter]]:
        return lambda ours, theirs, share: share * alignment.mmd(ours, theirs, self.KERNELS), []


class Dan(Ddc):
    """Long et al. 2015."""

    KERNELS = alignment.FIVE_KERNELS


class Coral(Aligning[of.Coral]):
    """Sun and Saenko 2016."""

    def gap(self, device: torch.device) -> tuple[Gap, list[nn.Parameter]]:
        return lambda ours, theirs, share: share * alignment.coral(ours, theirs), []


class Hafn(Aligning[of.Hafn]):
    """Xu et al. 2019."""

    def gap(self, device: torch.device) -> tuple[Gap, list[nn.Parameter]]:
        def gaps(ours: Tensor, theirs: Tensor, share: float) -> Tensor:
            radius = self.settings.radius
            return share * (alignment.norm_gap(ours, radius) + alignment.norm_gap(theirs, radius))

        return gaps, []


class Dann(Aligning[of.Aligning]):
    """Ganin and Lempitsky 2015."""

    def gap(self, device: torch.device) -> tuple[Gap, list[nn.Parameter]]:
        critic = alignment.discriminator(BOTTLENECK).to(device)

        def confusion(ours: Tensor, theirs: Tensor, share: float) -> Tensor:
            turned = alignment.reversed_gradient(torch.cat([ours, theirs]), share)
            return alignment.domain_loss(*critic(turned).chunk(2))

        return confusion, list(critic.parameters())
