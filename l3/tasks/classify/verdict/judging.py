"""This gives the verdict on a classifier's adaptation."""

from l3.core.outcomes import Verdict
from l3.data.inputs import Inputs
from l3.methods.base import Model
from l3.tasks.base import finite
from l3.tasks.classify.methods.auto import AutoClassifier
from l3.tasks.classify.methods.base import Classifier
from l3.tasks.classify.methods.linear import LinearClassifier
from l3.tasks.classify.nets.summary import SourceSummary
from l3.tasks.classify.verdict.evidence import Evidence
from l3.tasks.classify.verdict.rules import MOST_IMAGES, judge
from l3.workspace import Workspace


def verdict_on(before: Model, after: Model, target: Inputs, workspace: Workspace) -> Verdict | None:
    """Compare a model before and after adaptation. Return None if it is not a classifier."""
    if not isinstance(before, Classifier):
        return None
    sample = target.first(MOST_IMAGES)
    features, summary = before.features(sample, workspace), before.summary
    if isinstance(before, LinearClassifier):
        head, unadapted = before.readout, before.readout(features).cpu()
    else:
        head, unadapted = summary.probe, before.predict(sample, workspace)
    summary = summary if summary.has_source_stats else SourceSummary.guessed(head, features)
    evidence = Evidence(summary, features, target.class_shares)
    verdict = judge(evidence, finite(unadapted), finite(after.predict(sample, workspace)))
    if isinstance(after, AutoClassifier):
        verdict.chosen = after.chosen
        verdict.candidates = {name: finding.value[1] for name, finding in after.findings.items()}
        if after.chosen == "unadapted":
            safest = next(iter(verdict.candidates.values()))
            verdict.reason = (
                "The model was left unchanged, because no way of adapting it clearly helped. "
                f"The most cautious way gave this result: {safest}"
            )
    if verdict.estimated_accuracy is None:
        verdict.reason += " Accuracy cannot be estimated without statistics of the source."
    return verdict
