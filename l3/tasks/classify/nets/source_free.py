"""These are the losses of SHOT and AaD. Each is called once a step, with the batch's indices."""

from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l3.nets.transfer import send, take
from l3.resuming import Attributes
from l3.tasks.classify.nets.features import FeatureSource
from l3.tasks.classify.nets.neighbours import nearest
from l3.tasks.classify.nets.network import Network

RELABELLINGS = 15
PSEUDO_LABEL_WEIGHT = 0.3
ATTRACTED = 3


class SourceFreeLoss(Protocol):
    parameters: list[nn.Parameter]
    kept: Attributes

    def __init__(
        self, network: Network, data: FeatureSource, steps: int, shares: Tensor | None = None
    ) -> None:
        """`shares` gives each class's expected share, if they are not all equal."""

    def __call__(self, batch: Tensor) -> Tensor: ...


def rarity(shares: Tensor) -> Tensor:
    """Return how many times rarer each class is than with equal shares, up to a hundred."""
    return 1 / (len(shares) * shares).clamp_min(0.01)


class ShotLoss:
    """SHOT (Liang et al. 2020) maximises information under a frozen head, with pseudo-labels."""

    def __init__(
        self, network: Network, data: FeatureSource, steps: int, shares: Tensor | None = None
    ) -> None:
        self._network, self._data = network, data
        self._step, self._interval = 0, max(steps // RELABELLINGS, 1)
        self.parameters, self.kept = network.below_head, Attributes(self, "_step", "_labels")
        self._rarity = None if shares is None else rarity(shares)

    def __call__(self, batch: Tensor) -> Tensor:
        if self._step % self._interval == 0:
            self._labels = self._centroid_labels()
        self._step += 1
        logits = self._network(self._data.batch(batch))
        probs = logits.softmax(1)
        mix = probs.mean(0)
        information = -(mix * (mix + 1e-6).log()).sum() - F.cross_entropy(logits, probs)
        if self._rarity is not None:
            information = information - mix @ self._rarity.log()
        labels = take(self._labels, batch)
        return PSEUDO_LABEL_WEIGHT * F.cross_entropy(logits, labels) - information

    @torch.no_grad()
    def _centroid_labels(self) -> Tensor:
        embedded = self._network.embed_eval(self._data.all_features())
        probs = self._network.head(embedded).softmax(1)
        points = F.normalize(F.pad(embedded, (0, 1), value=1))
        for _ in range(2):
            labels = (points @ F.normalize(probs.T @ points).T).argmax(1)
            probs = F.one_hot(labels, probs.shape[1]).float()
        return labels


class AadLoss:
    """AaD (Yang et al. 2022) draws a prediction to its neighbours', and away from the batch's."""

    def __init__(
        self, network: Network, data: FeatureSource, steps: int, shares: Tensor | None = None
    ) -> None:
        self._network, self._data, self._step, self._steps = network, data, 0, steps
        self.parameters = list(network.parameters())
        self.kept = Attributes(self, "_step", "_embedded", "_probs")
        self._rarity = 1.0 if shares is None else rarity(shares)
        self._embedded = network.embed_eval(data.all_features())
        self._probs = network.head(self._embedded).softmax(1).detach()

    def __call__(self, batch: Tensor) -> Tensor:
        embedded = self._network.embed(self._data.batch(batch))
        probs = self._network.head(embedded).softmax(1)
        batch = send(batch, probs.device)
        self._embedded[batch], self._probs[batch] = embedded.detach(), probs.detach()
        attraction = probs[:, None] * self._probs[nearest(self._embedded, ATTRACTED, batch)]
        dispersion = (self._rarity * (probs.sum(0).square() - probs.square().sum(0))).sum()
        weight = 1 / (1 + 10 * self._step / self._steps)
        self._step += 1
        return (weight * dispersion - attraction.sum()) / len(batch)
