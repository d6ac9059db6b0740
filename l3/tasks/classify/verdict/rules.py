"""These rules judge adaptation without target labels. See docs/guides/verdict.md."""

from enum import Enum

from torch import Tensor

from l3.core.outcomes import Verdict
from l3.tasks.classify.verdict.evidence import Evidence, PredictedLabels

MOST_IMAGES = 10_000
FEWEST_IMAGES, FEWEST_PER_CLASS = 100, 7
FEWEST_PER_SOURCE_CLASS = 2
SMALL_CHANGE = 0.06
NO_SHIFT, FAR_SHIFT = 0.03, 1.0
CLUSTERED = 0.3
"""Below this separation, images cluster by something other than their class."""
COLLAPSE = 0.6
"""A model has collapsed if it keeps less than this share of its classes in use."""
EXPECTED = 0.25
"""Labels match the user's class shares if no more than this share would have to change."""
NO_STATS_GAIN, CLEAR_NO_STATS_GAIN = 0.05, 0.08
"""Without source statistics, cohesion must rise by this much.

Clustering adds nearly as much where nothing has shifted.
"""


class Judgement(Enum):
    """A judgement is an outcome, and the reason that the user is given for it."""

    UNCHANGED = "unclear", "Adaptation changed almost no predictions."
    COLLAPSED = (
        "hurt",
        "The predictions collapsed into a few classes, which does not match how the images "
        "cluster.",
    )
    NARROWED = (
        "unclear",
        "The predictions collapsed into a few classes, but the target may have only those.",
    )
    UNTANGLED = (
        "helped",
        "The domains are so different that the source model gave most images the same few "
        "classes. The predictions now cover the classes evenly, and match the images' clusters.",
    )
    SPLIT = (
        "hurt",
        "The predicted classes resemble the source's less than before. One true class was "
        "probably split among several labels.",
    )
    SCATTERED = "hurt", "Similar images get the same prediction less often than before."
    NO_SHIFT = "unclear", "The target looks like the source, so there was little to gain."
    UNCLUSTERED = (
        "unclear",
        "The source's images hardly cluster by class, so the target's clusters cannot show "
        "whether the predictions improved.",
    )
    SMALL_SOURCE = "unclear", "The source has too few images in each class to judge the adaptation."
    FEW_IMAGES = (
        "unclear",
        "The target has too few images for its number of classes to judge the adaptation.",
    )
    LOPSIDED = (
        "unclear",
        "Nearly all of the target is predicted as one or two classes, so a rare class "
        "could have been lost unnoticed.",
    )
    MIXED = "unclear", "Some of the evidence favours the new predictions, and some does not."
    SLIGHT = "unclear", "The evidence favours the new predictions, but the change is small."
    IMPROVED = (
        "helped",
        "Similar images get the same prediction more often than before, and the predicted "
        "classes resemble the source's.",
    )
    COHERENT = "helped", "Similar images get the same prediction much more often than before."


def weigh(evidence: Evidence, before: PredictedLabels, after: PredictedLabels) -> Judgement:
    """Return the finding on a change from one set of labels to another."""
    finding = _weigh(evidence, before, after)
    # The user's word on the classes' shares is evidence too.
    meets_shares = evidence.share_mismatch(after) < evidence.share_mismatch(before)
    return Judgement.MIXED if meets_shares and finding.value[0] == "hurt" else finding


def _weigh(evidence: Evidence, before: PredictedLabels, after: PredictedLabels) -> Judgement:
    images, changed = len(after.labels), _changed(before, after)
    likeness = after.likeness / max(before.likeness, 1e-6)
    cohesion, widening = after.cohesion - before.cohesion, after.classes / before.classes
    # Under a large shift, labels that fall into few classes separate only the clearest images,
    # which inflates their likeness.
    far = evidence.shift >= FAR_SHIFT
    if changed * images < 3:
        return Judgement.UNCHANGED
    if widening < COLLAPSE and evidence.share_mismatch(after) > EXPECTED:
        return Judgement.COLLAPSED if min(cohesion, likeness - 1) < 0 else Judgement.NARROWED
    if not evidence.has_source_stats:
        return _weigh_without_source_stats(before, after)
    if evidence.source_class_size < FEWEST_PER_SOURCE_CLASS:
        return Judgement.SMALL_SOURCE
    if far and images >= FEWEST_IMAGES and after.evenness >= 0.9 and widening > 1:
        neat = after.classes >= 5 and after.cohesion >= 0.55 and cohesion >= 0.2 and likeness >= 0.7
        # A single class also splits neatly, if images cluster by pose or were well labelled.
        neat = neat and evidence.separation >= CLUSTERED and before.likeness < 0.6
        if neat or (after.classes > 2.5 and cohesion >= 0.05 and likeness >= 1.08):
            return Judgement.UNTANGLED
    if likeness < (0.7 if far else 0.87):
        return Judgement.SPLIT
    if cohesion < -0.05:
        return Judgement.SCATTERED
    if evidence.shift < NO_SHIFT:
        return Judgement.NO_SHIFT
    # Such clusters can halve one class as neatly as they part two, so several must be found.
    if evidence.separation < CLUSTERED and not (
        far and after.classes > 2.5 and after.evenness > 0.8
    ):
        return Judgement.UNCLUSTERED
    if images < max(FEWEST_IMAGES, FEWEST_PER_CLASS * after.classes):
        return Judgement.FEW_IMAGES
    if after.classes < 2.5 and after.evenness < 0.95:
        return Judgement.LOPSIDED
    balanced = widening > 1.1 and (likeness < 0.99 or after.classes < 4)
    starved = far and widening < 0.97 and cohesion < 0.05
    if balanced or starved or likeness < 0.92 or cohesion < (-0.02 if far else 0.005):
        return Judgement.MIXED
    return Judgement.SLIGHT if changed < SMALL_CHANGE else Judgement.IMPROVED


def _weigh_without_source_stats(before: PredictedLabels, after: PredictedLabels) -> Judgement:
    """Likeness is measured along the head's own weights here, so only a fall in it is evidence."""
    cohesion = after.cohesion - before.cohesion
    if after.likeness < 0.94 * before.likeness and cohesion < CLEAR_NO_STATS_GAIN:
        return Judgement.SPLIT
    if cohesion < -0.03:
        return Judgement.SCATTERED
    if len(after.labels) < max(FEWEST_IMAGES, FEWEST_PER_CLASS * after.classes):
        return Judgement.FEW_IMAGES
    if after.classes < 2.5 and after.evenness < 0.95:
        return Judgement.LOPSIDED
    if cohesion < NO_STATS_GAIN or after.likeness < 0.9 * before.likeness:
        return Judgement.MIXED
    clear = cohesion >= CLEAR_NO_STATS_GAIN and _changed(before, after) >= SMALL_CHANGE
    return Judgement.COHERENT if clear else Judgement.SLIGHT


def judge(evidence: Evidence, unadapted: Tensor, adapted: Tensor) -> Verdict:
    """Return the verdict, from each model's logits for the evidence's images."""
    before, after = evidence.of(unadapted), evidence.of(adapted)
    finding = weigh(evidence, before, after)
    outcome, reason = finding.value
    of_source = {"shift": evidence.shift, "source_separation": evidence.separation}
    return Verdict(
        outcome=outcome,
        reason=reason,
        estimated_accuracy=evidence.accuracy(after) if evidence.has_source_stats else None,
        collapsed=finding in (Judgement.COLLAPSED, Judgement.NARROWED)
        or bool(after.mix.max() > 0.99),
        evidence={
            "images": len(after.labels),
            **(of_source if evidence.has_source_stats else {}),
            "changed": _changed(before, after),
            **{
                f"{name}_{stage}": getattr(labelling, name)
                for name in ("cohesion", "likeness", "classes")
                for stage, labelling in (("before", before), ("after", after))
            },
        },
    )


def _changed(before: PredictedLabels, after: PredictedLabels) -> float:
    return float((before.labels != after.labels).float().mean())
