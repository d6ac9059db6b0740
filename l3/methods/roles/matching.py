"""This finds a domain's roles and matches masks to them, so the order of masks does not matter."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from l3.core.privacy import concealed_covariance
from l3.methods.roles.moments import APPEARANCE, GEOMETRY, RESOLUTION, WIDTH, Floats

SHAPED = np.r_[GEOMETRY]
"""These token dimensions match a mask to a role while the domain's colours are unknown."""
MATCHED = np.r_[GEOMETRY, APPEARANCE]
"""These token dimensions match a mask to a role once the colours are known."""

Planes = NDArray[np.float32]
"""One scene's masks are (masks, height, width) coverage, largest first."""

ABSENT = -1
TAILS = 6.0
"""Each role is a Student t with these degrees of freedom, so one odd value does not lose a mask."""
STRAY_COST = 3.8
"""Describing a mask that has no role costs this many nats in each dimension."""
MAX_DISTANCE = 10.0
"""A mask's geometry may lie this many standard deviations from its role's.

Without a limit, the role of an absent part would take any mask.
"""
ROUNDS = 8
STARTS = 6
MIN_SHARE = 0.6
"""A role is kept if this share of the images has it. Rarer ones are segmenter noise."""
TRUSTED_FROM = 40
"""A target's statistics are fully trusted from this number of images."""
PLAIN_SHIFT = 4.0
MAX_DRIFT = 7.0
MAX_REPEATED = 0.6
FIRST_SPREAD = np.array([0.4] * 2 + [0.25] * 4 + [0.5] * 6 + [0.3] * 3 + [0.1])
"""A new role starts with these deviations: a part may move or change colour, but not shape."""
STILL = 1.5
"""A dimension hardly varies if its deviation is under this multiple of its `RESOLUTION`."""
_NOISE = np.diag(RESOLUTION**2)
_LOOKS = np.isin(np.arange(WIDTH), np.r_[APPEARANCE])
_RELATED = np.equal.outer(_LOOKS, _LOOKS)
"""Roles leave out correlations between appearance and geometry, which differ between domains."""


@dataclass(frozen=True)
class Roles:
    """Each role is a distribution over tokens, with the share of the images that have it."""

    mean: Floats
    """The mean tokens are (roles, WIDTH)."""
    covariance: Floats
    share: Floats
    """This share of the images has each role. A role with a share of 0 is never matched."""

    @classmethod
    def discover(cls, scenes: Sequence[Floats], limit: int) -> Self:
        """Grow roles from the masks of a few scenes, and keep the set that explains most."""
        fullest = sorted(scenes[:100], key=len, reverse=True)
        candidates = []
        for start in fullest[: len(fullest) // 2 + 1][:: max(1, len(fullest) // (2 * STARTS))]:
            wide = np.tile(np.diag(FIRST_SPREAD**2), (len(start), 1, 1))
            roles = cls(start, wide, np.ones(len(start))).refined(scenes[:300], MATCHED, ROUNDS)
            candidates.append(roles._commonest(limit))
        best = max(candidates, key=lambda roles: roles._saving(scenes[:300]))
        # A role may cover only some of its part's colours. Rematching by geometry fixes that.
        return best._settled(scenes)._settled(scenes)

    def without_compounds(self, scenes: Sequence[Floats], planes: Iterable[Planes]) -> Self:
        """Drop the roles that only repeat smaller ones, such as an arm with the thing it holds."""
        repeated: list[list[float]] = [[] for _ in self.share]
        for match, masks in zip(self.match(scenes), planes, strict=True):
            covered = np.zeros(masks.shape[1:], np.float32)
            for role in sorted(np.flatnonzero(match != ABSENT), key=lambda role: -match[role]):
                mask = masks[match[role]]
                repeated[role].append((mask * covered).sum() / max(mask.sum(), 1e-6))
                covered = np.maximum(covered, mask)
        simple = [np.median(shares or [1]) < MAX_REPEATED for shares in repeated]
        return replace(self, share=np.where(simple, self.share, 0))

    def concealed(self, images: int) -> Self:
        """Return the roles without any correlations that could give away so few `images`."""
        covariance = self.covariance.copy()
        for own, share in zip(covariance, self.share, strict=True):
            for block in (np.ix_(_LOOKS, _LOOKS), np.ix_(~_LOOKS, ~_LOOKS)):
                own[block] = concealed_covariance(own[block], round(share * images))
        return replace(self, covariance=covariance)

    def adapted(self, scenes: Sequence[Floats]) -> Self:
        """Return the same roles in another domain, matched by geometry and given its appearance.

        They keep the source's geometry. A role that was fitted anew would drift to other masks.
        """
        # A handful of images says less about a role than the source did.
        trust = min(1, len(scenes) / TRUSTED_FROM)
        roles = self
        for numbers in (SHAPED, MATCHED, MATCHED):
            found = self._estimated(scenes, roles.match(scenes, numbers))
            # Only a part that stands still shows how this domain's masks are offset.
            following = np.minimum(1, STILL * RESOLUTION / self.spread) ** 2
            following[:, APPEARANCE] = 1
            covariance, looks = self.covariance.copy(), (slice(None), APPEARANCE, APPEARANCE)
            covariance[looks] += trust * (found.covariance[looks] - covariance[looks])
            # Even a few images can show a shift that no sample of the source could give.
            plain = self._distances(found.mean, np.r_[APPEARANCE]).diagonal() > PLAIN_SHIFT
            weights = np.where(plain[:, None] & _LOOKS, 1, trust * following)
            mean = self.mean + weights * (found.mean - self.mean)
            roles = type(self)(mean, covariance, self.share)
        # A role that this domain lacks matches only stray masks, so it is dropped.
        kept = (found.share >= trust * self.share / 2) & (found._drift(self) < MAX_DRIFT)
        return replace(roles, share=self.share * kept)

    def _settled(self, scenes: Sequence[Floats]) -> Self:
        found = self.refined(scenes, SHAPED, 1).refined(scenes, MATCHED, ROUNDS // 2)
        return replace(found, share=found.share * (found.share >= self.share / 2))

    def _drift(self, start: Self) -> Floats:
        return start._distances(self.mean, SHAPED).diagonal()

    @property
    def spread(self) -> Floats:
        return np.sqrt(self.covariance.diagonal(axis1=1, axis2=2))

    def looks(self, role: int) -> tuple[Floats, Floats]:
        """Return the mean and covariance of a role's appearance."""
        return self.mean[role, APPEARANCE], self.covariance[role, APPEARANCE, APPEARANCE]

    def information(self, numbers: NDArray[np.int64] = MATCHED) -> Floats:
        """Return how much each role varies beyond noise, in nats. A moving object varies most."""
        spread = self.covariance / np.outer(RESOLUTION, RESOLUTION)
        return (self.share > 0) * np.linalg.slogdet(spread[:, numbers][:, :, numbers])[1] / 2

    def refined(self, scenes: Sequence[Floats], numbers: NDArray[np.int64], rounds: int) -> Self:
        roles = self
        for _ in range(rounds):
            roles = roles._estimated(scenes, roles.match(scenes, numbers))
        return roles

    def match(
        self, scenes: Sequence[Floats], numbers: NDArray[np.int64] = MATCHED
    ) -> NDArray[np.int64]:
        """Return (scenes, roles) indices of the mask that has each role, or ABSENT."""
        matches = np.full((len(scenes), len(self.mean)), ABSENT)
        for scene, savings in enumerate(self._savings(scenes, numbers)):
            masks, roles = linear_sum_assignment(savings, maximize=True)
            worthwhile = savings[masks, roles] > 0
            matches[scene, roles[worthwhile]] = masks[worthwhile]
        return matches

    def _savings(self, scenes: Sequence[Floats], numbers: NDArray[np.int64]) -> list[Floats]:
        """Return each scene's (masks, roles) nats saved by giving a mask a role, or 0."""
        tokens = np.concatenate(scenes)
        cost = (TAILS + len(numbers)) / 2 * np.log1p(self._distances(tokens, numbers) ** 2 / TAILS)
        cost += self.information(numbers) - np.log(self.share.clip(1e-9))
        possible = (self.share > 0) & (self._distances(tokens, SHAPED) < MAX_DISTANCE)
        savings = (STRAY_COST * len(numbers) - cost).clip(0) * possible
        return np.split(savings, np.cumsum([len(scene) for scene in scenes[:-1]], dtype=int))

    def _distances(self, tokens: Floats, numbers: NDArray[np.int64]) -> Floats:
        """Return (tokens, roles) Mahalanobis distances."""
        offsets = tokens[None, :, numbers] - self.mean[:, None, numbers]
        precision = np.linalg.inv(self.covariance[:, numbers][:, :, numbers])
        return np.sqrt((offsets @ precision * offsets).sum(2)).T

    def _saving(self, scenes: Sequence[Floats]) -> float:
        each = self._savings(scenes, MATCHED)
        return sum(part[linear_sum_assignment(part, maximize=True)].sum() for part in each)

    def _estimated(self, scenes: Sequence[Floats], matches: NDArray[np.int64]) -> Self:
        tokens, present = arranged(scenes, matches)
        mean, covariance = self.mean.copy(), self.covariance.copy()
        for role in np.flatnonzero(present.any(0)):
            own = tokens[present[:, role], role]
            mean[role] = own.mean(0)
            covariance[role] = np.cov(own.T, bias=True) * _RELATED + _NOISE
        return type(self)(mean, covariance, present.mean(0))

    def _commonest(self, limit: int) -> Self:
        order = np.argsort(-self.share, kind="stable")[:limit]
        kept = order[self.share[order] >= MIN_SHARE]
        return type(self)(self.mean[kept], self.covariance[kept], self.share[kept])


def arranged(
    scenes: Sequence[Floats], matches: NDArray[np.int64]
) -> tuple[Floats, NDArray[np.bool_]]:
    """Return (scenes, roles, WIDTH) tokens, zero where absent, and flags of the present ones."""
    blank = np.zeros((1, WIDTH))
    tokens = [np.concatenate([s, blank])[match] for s, match in zip(scenes, matches, strict=True)]
    return np.stack(tokens), matches != ABSENT
