"""This measures how well a model's predicted labels fit a target's unlabelled images.

Confidence is not measured, because every method raises its own whether it helps or not.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from l3.tasks.classify.nets.neighbours import nearest
from l3.tasks.classify.nets.summary import SourceSummary

NEIGHBOURS = 5
TRUSTED_MIX = (0.5, 4.5)
"""Between these shifts, the probe's estimate of the class mix goes from trusted to ignored."""


@dataclass(frozen=True)
class PredictedLabels:
    """These are one model's labels for the target, with the measures that the verdict compares."""

    labels: Tensor
    mix: Tensor
    """Each class has this share of the labels."""
    cohesion: float
    """This is Cohen's kappa of how often an image's neighbours have its label."""
    likeness: float
    """This is how far apart the classes lie along the source's class means.

    The source has 1.

    Splitting one true class among several labels lowers it, however neat the parts are.
    """

    @property
    def classes(self) -> float:
        """The number of classes in use, which is the exponential of the mix's entropy."""
        return float(torch.special.entr(self.mix).sum().exp())

    @property
    def evenness(self) -> float:
        """The share of the model's classes that are in use."""
        return self.classes / len(self.mix)


class Evidence:
    def __init__(
        self, summary: SourceSummary, features: Tensor, shares: Tensor | None = None
    ) -> None:
        """`shares` are the class shares that the user expects."""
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
        """Return the share of labels that must change to meet the user's shares, or 1 if none."""
        return 1.0 if self.shares is None else float((labelling.mix - self.shares).abs().sum() / 2)

    def accuracy(self, labelling: PredictedLabels) -> float:
        """Estimate accuracy as the source probe's calibrated probability of these labels.

        The domain shift is removed first. An image's neighbours give half of its logits, since a
        cluster is more reliable than one image.
        """
        summary, (near, far) = self._summary, TRUSTED_MIX
        # The mix comes from the probe, since the labels' own mix would confirm a collapse.
        doubt = min(max((self.shift - near) / (far - near), 0), 1)
        centre = torch.lerp(summary.means[self._probed].mean(0), summary.centre, doubt)
        logits = summary.sharpness * summary.probe(self._centred + centre)
        logits = (logits + logits[self._neighbours].mean(1)) / 2
        return float((-F.cross_entropy(logits, labelling.labels, reduction="none")).exp().mean())


def _shift(summary: SourceSummary, features: Tensor) -> float:
    """Return the squared mean shift that no class mix explains, over the within-class variance."""
    offsets = summary.offsets
    rank = min(len(offsets) - 1, offsets.shape[1] // 2)
    axes = torch.linalg.svd(offsets, full_matrices=False).Vh[:rank]
    offset = features.mean(0) - summary.centre
    across = (offset - axes @ offset @ axes).square().sum() / summary.variance
    by_chance = 1 / len(features) + (1 / summary.counts.clamp_min(1)).mean() / len(offsets)
    return max(float(across - by_chance), 0.0)
