"""DCDAN (Moraffah et al.) weights the source's images so that features become independent."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from l3.data.inputs import Inputs
from l3.nets.solvers import Adam
from l3.nets.transfer import send, take
from l3.resuming import Attributes, Schedule
from l3.tasks.classify.methods.linear import Erm, errors
from l3.tasks.classify.nets.balancing import imbalance, mean_differences, standardised, treatments
from l3.tasks.classify.settings import DcdanSettings
from l3.workspace import Workspace

ROUNDS = 8
"""The image weights are refitted this many times during training."""


class Dcdan(Erm[DcdanSettings]):
    image_weights: Tensor

    def fit(self, source: Inputs, supervision: Tensor, workspace: Workspace) -> None:
        data, labels = self.feature_source(source, workspace), supervision.to(workspace.device)
        settings, steps, classes = self.settings, Schedule(int), F.one_hot(labels).float()
        log_weights = torch.zeros(len(data), device=workspace.device, requires_grad=True)
        weighing = Adam([log_weights], settings.weight_learning_rate)

        def balance() -> None:
            """Refit the weights on all images, since a batch looks imbalanced by chance."""
            features = data.all_features()
            values = standardised(self.network.embed_eval(features))
            features = self.network.scaled(features)
            for _ in range(settings.weight_steps):
                weights = log_weights.exp() / len(data)
                balancing = imbalance(values, treatments(values, settings.binarisation), weights)
                # Classes differ most cheaply in a spurious cue, so this lifts images that lack it.
                by_class = mean_differences(features, classes, weights).square().mean()
                weighing.zero_grad()
                self._weight_loss(balancing + settings.class_balance * by_class, weights).backward()
                weighing.step()
            self.image_weights = len(data) * log_weights.detach().softmax(0).cpu()

        def loss(batch: Tensor) -> Tensor:
            if next(steps) % math.ceil(settings.steps / ROUNDS) == 0:
                balance()
            weights = send(self.image_weights[batch], workspace.device)
            embedded = self.network.embed(data.batch(batch))
            values = standardised(embedded)
            balancing = imbalance(values, treatments(values, settings.binarisation), weights)
            task = (weights * errors(self.network.head(embedded), take(labels, batch))).mean()
            return task + settings.lambda1 * balancing

        weights = Attributes(log_weights, "data"), Attributes(self, "image_weights")
        self.learn(data, labels, loss, workspace, kept=[steps, weighing, *weights])

    def _weight_loss(self, balancing: Tensor, weights: Tensor) -> Tensor:
        """Return the weights' loss. The task's loss is left out, since it favours easy images."""
        settings = self.settings
        return (
            settings.lambda1 * balancing
            + settings.lambda2 * len(weights) * weights.square().sum()
            + settings.lambda3 * (weights.sum() - 1).square()
        )
