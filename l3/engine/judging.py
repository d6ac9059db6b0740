"""The verdict on a classifier's adaptation."""

from l3.classify.evidence import Evidence
from l3.classify.verdict import MOST_IMAGES, judge
from l3.manifest import Verdict
from l3.methods.auto import Auto
from l3.methods.base import Inputs, Model
from l3.methods.classifier import Classifier
from l3.tasks.base import finite
from l3.workspace import Workspace


def verdict_on(before: Model, after: Model, target: Inputs, workspace: Workspace) -> Verdict | None:
    """None for a model without classes."""
    if not isinstance(before, Classifier):
        return None
    sample = target.first(MOST_IMAGES)
    evidence = Evidence(before.to(workspace.device).summary, before.features(sample, workspace))
    verdict = judge(evidence, *(finite(m.predict(sample, workspace)) for m in (before, after)))
    if isinstance(after, Auto):
        verdict.chosen = after.chosen
        verdict.candidates = {name: finding.value[1] for name, finding in after.findings.items()}
        if after.chosen == "unadapted":
            safest = verdict.candidates["any-mix"]
            verdict.reason = f"The model was left as it is. Of the safest candidate: {safest}"
    return verdict
