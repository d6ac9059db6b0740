"""This nearest-class-mean classifier adapts to a new domain from source statistics alone."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l3.core.privacy import IMAGES_PER_MEAN, axes_allowed

SHARPNESS = 25.0
"""Cosines are multiplied by this to give logits."""
HALF_WHITENED_AT = 1500
"""At this source size, the covariance counts as much as the identity in whitening."""
LEAST_SHRINKAGE = 0.2

EXPLAINED = 0.06
"""Each unit of shift across the class means makes this much plausible along them."""
FEW_IMAGES = 20
CLEAR_SHIFT = 0.05
CLUSTERED = (0.2, 0.3)
"""Self-training goes from off to fully on between these values of `separation`."""

ROUNDS, ROUNDS_HELD = 10, 3
PRIOR_IMAGES, PRIOR_SHARE, PRIOR_CLASSES = 5, 0.25, 2


class Prototypes(nn.Module):
    """Logits are cosines to class means, in a space that partly whitens within-class variance."""

    centre: Tensor
    whitening: Tensor
    source_means: Tensor
    source_counts: Tensor
    shift: Tensor
    means: Tensor
    log_prior: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("whitening", torch.zeros(width, width))
        self.register_buffer("source_means", torch.zeros(classes, width))
        self.register_buffer("source_counts", torch.zeros(classes))
        # Adaptation sets these three afresh from those above, so it never builds on itself.
        self.register_buffer("shift", torch.zeros(width))
        self.register_buffer("means", torch.zeros(classes, width))
        self.register_buffer("log_prior", torch.zeros(classes))

    def forward(self, features: Tensor) -> Tensor:
        """Map (B, width) features to (B, classes) logits."""
        return self._logits(self._points(features))

    def fit(self, features: Tensor, labels: Tensor) -> None:
        counts = labels.bincount(minlength=len(self.means)).float()

        def class_means(values: Tensor) -> Tensor:
            sums = torch.zeros_like(self.means).index_add(0, labels, values)
            return sums / counts.clamp_min(1)[:, None]

        means = class_means(features)
        residuals = features - means[labels]
        variances, axes = torch.linalg.eigh((residuals.T @ residuals).double())
        variances = variances / variances.mean().clamp_min(1e-12)
        shrinkage = max(HALF_WHITENED_AT / (HALF_WHITENED_AT + len(labels)), LEAST_SHRINKAGE)
        # The lesser axes share one variance, and the symmetric form does not show which they are.
        lesser = len(variances) - axes_allowed(len(labels) - len(counts), len(variances))
        variances[:lesser] = variances[:lesser].mean()
        gains = ((1 - shrinkage) * variances + shrinkage).rsqrt()
        main, identity = axes[:, lesser:], torch.eye(len(axes), device=axes.device)
        self.whitening = (gains[0] * identity + main * (gains[lesser:] - gains[0]) @ main.T).float()
        self.centre = means[counts > 0].mean(0)
        self.source_counts = counts
        self.source_means = class_means(self._points(features))
        self.means = self.source_means.clone()

    def adapt(self, features: Tensor, self_training: float | None) -> None:
        """Take out the shift that all classes share, then let each class follow its images.

        `self_training`, from 0 to 1, is how far the second step goes. None chooses it.
        """
        points = self._points(features)
        self.shift, evidence = self._shared_shift(points)
        self.means, self.log_prior = self.source_means.clone(), torch.zeros_like(self.log_prior)
        if len(points) < IMAGES_PER_MEAN:
            self.shift.zero_()
            return
        if self_training is None:
            low, high = CLUSTERED
            clustered = min(max((self.separation() - low) / (high - low), 0), 1)
            self_training = clustered * min(evidence / CLEAR_SHIFT, 1)
        self._self_train(points, self_training)

    def separation(self) -> float:
        """Return the share of the source's variance that is between classes, beyond chance.

        Where it is low, images cluster by something else, and self-training would follow that.
        """
        seen = self.source_counts > 0
        classes, counts = int(seen.sum()), self.source_counts[seen]
        between = (counts * self.source_means[seen].square().sum(1) - 1).sum()
        return float(between / (counts - 1).sum().clamp_min(1)) * classes / max(classes - 1, 1)

    def _points(self, features: Tensor) -> Tensor:
        return F.normalize((features - self.centre) @ self.whitening)

    def _logits(self, points: Tensor) -> Tensor:
        cosines = F.normalize(points - self.shift) @ F.normalize(self.means).T
        return (SHARPNESS * cosines + self.log_prior).masked_fill(self.source_counts == 0, -1e4)

    def _shared_shift(self, points: Tensor) -> tuple[Tensor, float]:
        """Return the shift, and the squared length of the part that no class mix explains.

        Another mix of classes moves the mean only along the class means. So the part across them is
        removed whole, and the part along them only as far as the first makes plausible.
        """
        mix = self.source_counts / self.source_counts.sum()
        offset = points.mean(0) - mix @ self.source_means
        rank = min(int((mix > 0).sum()) - 1, len(offset) // 2)
        axes = torch.linalg.svd(self.source_means, full_matrices=False).Vh[:rank]
        along = axes @ offset @ axes
        across = offset - along
        sampling_noise = 1 / len(points) + 1 / self.source_counts.sum()
        evidence = (across.square().sum() - sampling_noise).clamp_min(0)
        share = (EXPLAINED * evidence / along.square().sum().clamp_min(1e-12)).clamp_max(1)
        share *= len(points) / (len(points) + FEW_IMAGES)
        return across + share * along, float(evidence)

    def _self_train(self, points: Tensor, strength: float) -> None:
        """Run expectation-maximisation, with the source's means as a prior.

        Class shares are estimated and never evened out, since the target may lack classes.
        """
        first_shift = self.shift
        for done in range(ROUNDS):
            probs = self._logits(points).softmax(1)
            counts = probs.sum(0)
            residuals = probs.T @ (points - first_shift) - counts[:, None] * self.source_means
            # A class has one vote at most, so that its own change is not taken for the shift.
            votes = 1 / (counts + PRIOR_IMAGES)
            self.shift = first_shift + strength * (votes @ residuals) / (
                votes @ counts + PRIOR_CLASSES
            )
            self.log_prior = strength * (counts + PRIOR_IMAGES).log()
            if done >= ROUNDS_HELD:
                # The prior grows with the classes present, or an absent one would annex a part.
                prior = PRIOR_IMAGES + PRIOR_SHARE * (counts @ counts) / len(points)
                sums = strength * probs.T @ F.normalize(points - self.shift)
                self.means = F.normalize(prior * self.source_means + sums)
