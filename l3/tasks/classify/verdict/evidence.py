"""What a target's unlabelled images say about labels that a model gives them.

Confidence is not among it: every method here raises its own, whether it helps or not.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from l3.tasks.classify.nets.neighbours import nearest
from l3.tasks.classify.nets.summary import SourceSummary

NEIGHBOURS = 5
TRUSTED_MIX = (0.5, 4.5)
"""The shifts between which the probe's count of the target's classes stops being believed."""


@dataclass(frozen=True)
class PredictedLabels:
    labels: Tensor
    mix: Tensor
    """Each class's share."""
    cohesion: float
    """How much more often than by chance an image's neighbours have its label: Cohen's kappa."""
    likeness: float
    """How far apart the classes lie along the source's class means, where the source has 1.

    Splitting one true class among several labels lowers it, however neat the parts are.
    """

    @property
    def classes(self) -> float:
        """The number of equally common classes that would have its entropy."""
        return float(torch.special.entr(self.mix).sum().exp())

    @property
    def evenness(self) -> float:
        return self.classes / len(self.mix)


class Evidence:
    def __init__(
        self, summary: SourceSummary, features: Tensor, shares: Tensor | None = None
    ) -> None:
        """`shares` are those that the user expects of the classes."""
        self.has_source_stats, self.shares = summary.has_source_stats, shares
        self._summary, self._centred = summary, features - features.mean(0)
        self._neighbours = nearest(self._centred, NEIGHBOURS)
        self._probed = summary.probe(features).argmax(1)
        self.separation, self.source_class_size = summary.separation, float(summary.counts.mean())
        self.shift = _shift(summary, features)

    def of(self, logits: Tensor) -> PredictedLabels:
        labels, means = logits.argmax(1).to(self._centred.device), self._summary.means
        mix = labels.bincount(minlength=len(means)) / len(labels)
        alike, chance = (labels[self._neighbours] == labels[:, None]).float().mean(), mix @ mix
        offsets = (means - mix @ means)[labels]
        likeness = (self._centred * offsets).sum() / offsets.square().sum().clamp_min(1e-9)
        cohesion = (alike - chance) / (1 - chance).clamp_min(1e-6)
        return PredictedLabels(labels, mix, float(cohesion), float(likeness))

    def share_mismatch(self, labelling: PredictedLabels) -> float:
        """The share of labels that would have to change to meet the user's shares, or 1."""
        return 1.0 if self.shares is None else float((labelling.mix - self.shares).abs().sum() / 2)

    def accuracy(self, labelling: PredictedLabels) -> float:
        """The source probe's calibrated belief in these labels, with the shift taken out.

        An image's neighbours have half the say, since a cluster is surer than one image.
        """
        summary, (near, far) = self._summary, TRUSTED_MIX
        # Not the labelling's own mix, which would confirm a collapse.
        doubt = min(max((self.shift - near) / (far - near), 0), 1)
        centre = torch.lerp(summary.means[self._probed].mean(0), summary.centre, doubt)
        logits = summary.sharpness * summary.probe(self._centred + centre)
        logits = (logits + logits[self._neighbours].mean(1)) / 2
        return float((-F.cross_entropy(logits, labelling.labels, reduction="none")).exp().mean())


def _shift(summary: SourceSummary, features: Tensor) -> float:
    """The mean's squared shift that no mix of classes explains, over the variance within them."""
    offsets = summary.offsets
    rank = min(len(offsets) - 1, offsets.shape[1] // 2)
    axes = torch.linalg.svd(offsets, full_matrices=False).Vh[:rank]
    offset = features.mean(0) - summary.centre
    across = (offset - axes @ offset @ axes).square().sum() / summary.variance
    by_chance = 1 / len(features) + (1 / summary.counts.clamp_min(1)).mean() / len(offsets)
    return max(float(across - by_chance), 0.0)
