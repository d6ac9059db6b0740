"""This gives a target pseudo-labels, by clustering its images around the source's classes."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from l3.tasks.classify.nets.logistic import LinearHead
from l3.tasks.classify.nets.neighbours import nearest, neighbour_mean
from l3.tasks.classify.nets.summary import SourceSummary

AXES = 192
SHARPNESS = 20.0
"""Cosines are multiplied by this to give logits."""
NEIGHBOURS = 5
COMPANIONS = 3
"""This many nearest images are left out of the class means that an image is compared with.

They are often other views of one object, and would only confirm its label.
"""
ROUNDS_PER_GRAPH = 5
SINKHORN_ROUNDS = 15
ABSENT_SHARE = 1e-3
"""A class that the user expects to be absent keeps this fraction of an equal share."""
HALF_WHITENED_AT = 60
"""At this target size, the covariance counts as much as the identity in whitening."""
REMEMBERED_IMAGES = 3
"""Each source class counts as this many images in a new head, so that absent classes survive."""


@dataclass(frozen=True)
class ClusteringConfig:
    rounds: int
    balancing: float
    """At 0 class shares are left as they come, and at 1 they are forced to be equal."""
    centred: bool
    """If true, the target's whole mean shift is put down to its domain, and not its class mix."""
    start_weight: float
    neighbour_weight: float
    least_shrinkage: float
    anchor_images: float
    anchor_share: float
    """A source mean counts as `anchor_images`, or this share of a typical class if that is more."""


ANY_MIX = ClusteringConfig(6, 0.1, False, 1.0, 2.0, 0.3, 4, 0.2)
EVEN_MIX = ClusteringConfig(15, 0.6, True, 0.5, 3.0, 0.15, 2, 0.2)
AFTER_VOTE = ClusteringConfig(8, 0.4, True, 0.5, 4.0, 0.15, 2, 0.0)
GIVEN_MIX = ClusteringConfig(15, 0.8, True, 0.5, 3.0, 0.15, 2, 0.2)
NO_STATS_ANY_MIX = ClusteringConfig(15, 0.1, False, 1.5, 3.0, 0.4, 2, 0.2)
NO_STATS_EVEN_MIX = ClusteringConfig(15, 0.75, True, 0.5, 3.0, 0.4, 2, 0.2)
NO_STATS_AFTER_VOTE = ClusteringConfig(8, 0.6, True, 0.5, 4.0, 0.15, 2, 0.0)
"""The `NO_STATS` configurations are for an imported model, whose class means are guessed."""


class Clusters:
    """This runs expectation-maximisation in the principal axes of the target and class means."""

    def __init__(self, summary: SourceSummary, features: Tensor) -> None:
        self._summary, self._features = summary, features
        centred, offsets = features - features.mean(0), summary.offsets
        both = torch.cat([centred, offsets * (len(features) / len(offsets)) ** 0.5])
        axes = torch.svd_lowrank(both, min(AXES, *both.shape))[2]
        spread = (offsets.square().sum(1).mean() + summary.variance).sqrt()
        self._points, self._means = centred @ axes, offsets @ axes
        scatter = axes.T @ summary.scatter / spread
        self._source_covariance = scatter @ scatter.T

    def probabilities(
        self, start: Tensor, config: ClusteringConfig, shares: Tensor | None = None
    ) -> Tensor:
        """Return (N, classes) probabilities from the `start` logits, balanced towards `shares`."""
        probs, count = _sinkhorn(start, config.balancing, shares), len(start)
        for done in range(config.rounds):
            sizes = probs.sum(0)
            expected = 0 if shares is None else shares @ self._means
            mix = expected if config.centred else sizes @ self._means / count
            points = F.normalize(self._points + mix)
            whitening = self._whitening(points, probs, config.least_shrinkage)
            points = F.normalize(points @ whitening)
            anchor = max(config.anchor_images, config.anchor_share * float(sizes @ sizes) / count)
            sums = probs.T @ points + anchor * F.normalize(self._means @ whitening)
            if done % ROUNDS_PER_GRAPH == 0:
                # What tells classes apart counts twice in finding neighbours.
                class_axes = torch.linalg.qr(sums.T).Q
                neighbours = nearest(points + points @ class_axes @ class_axes.T, NEIGHBOURS)
            logits = (
                SHARPNESS * _cosines_to_others(points, sums, probs, neighbours[:, :COMPANIONS])
                + config.start_weight * start
                + config.neighbour_weight * neighbour_mean(probs, neighbours)
            )
            probs = _sinkhorn(logits, config.balancing, shares)
        return probs

    def head(self, probs: Tensor, start: LinearHead, penalty: float) -> LinearHead:
        """Fit a head to these pseudo-labels, so that new images can be labelled one at a time."""
        means = self._summary.means
        shift = self._features.mean(0) - probs.mean(0) @ means
        remembered = REMEMBERED_IMAGES * torch.eye(len(means), device=means.device)
        features = torch.cat([self._features, means + shift])
        return start.refitted(features, torch.cat([probs, remembered]), penalty)

    def _whitening(self, points: Tensor, probs: Tensor, least_shrinkage: float) -> Tensor:
        """Return the matrix that whitens the within-class covariance of both domains."""
        sums = probs.T @ points
        between = sums.T @ (sums / probs.sum(0).clamp_min(1e-6)[:, None])
        within = self._source_covariance + (points.T @ points - between) / len(points)
        shrinkage = max(least_shrinkage, HALF_WHITENED_AT / (HALF_WHITENED_AT + len(points)))
        identity = torch.eye(len(within), device=within.device)
        covariance = torch.lerp(within / within.diag().mean().clamp_min(1e-4), identity, shrinkage)
        return torch.linalg.inv(torch.linalg.cholesky(covariance)).T


def _cosines_to_others(points: Tensor, sums: Tensor, probs: Tensor, companions: Tensor) -> Tensor:
    """Return each point's cosine to each class's sum, without itself and its companions."""
    group = torch.cat([torch.arange(len(points), device=points.device)[:, None], companions], dim=1)
    products, shares = points @ sums.T, probs[group]
    own = points[group] @ points[group].mT @ shares
    squares = sums.square().sum(1) - (shares * (2 * products[group] - own)).sum(1)
    return (products - own[:, 0]) / squares.clamp_min(1e-6).sqrt()


def log_odds(shares: Tensor) -> Tensor:
    """Return what these class shares add to the logits of a head that assumes equal shares."""
    return (len(shares) * shares).clamp_min(ABSENT_SHARE).log()


def _sinkhorn(logits: Tensor, strength: float, shares: Tensor | None) -> Tensor:
    """Return probabilities after unbalanced Sinkhorn iterations towards `shares`, or equal ones."""
    bias = torch.zeros_like(logits[0])
    wanted = 0.0 if shares is None else log_odds(shares)
    for _ in range(SINKHORN_ROUNDS):
        found = (logits + wanted + bias).softmax(1).mean(0)
        bias = strength * (bias + wanted - (len(bias) * found + 1e-8).log())
    return (logits + wanted + bias).softmax(1)
