"""How long a job will take: a rough count of its work, scaled by how like jobs have gone."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from sqlalchemy import select
from sqlalchemy.orm import Session

from l3.methods import settings as of
from l3.service.specs import AdaptSpec, ExtractSpec, JobSpec, Role, TrainSpec
from l3.service.tables import JobRow
from l3.service.views import EstimateView
from l3.settings import Settings

# Seconds on one core of a server's CPU.
START = 1.0
READING, FEATURES, SAM, STUDENT = 0.003, 0.15, 0.25, 0.005
"""For an image."""
SAM_IMAGES = 600
"""Beyond this, a student takes over."""
SAMPLE = {of.Answering: 2e-3, of.Paper: 1e-3, of.Pixels: 7e-4, of.PixelRegressor: 2e-4}
PLAIN_SAMPLE, TUNED_SAMPLE = 5e-5, 0.3
"""For each sample of a training step."""
REMEMBERED_JOBS = 500


def on_one_core(
    spec: JobSpec, role: Role, model: tuple[str, str, Settings] | None, images: int
) -> tuple[str, float]:
    """The kind of work, and its seconds. `model` is its task, method and settings."""
    if isinstance(spec, ExtractSpec):
        parts = role.part[1] if role.part else 1
        return spec.kind, START + _masks(min(images, spec.sample or images)) / parts
    if model is None:
        return spec.kind, 5 * START
    task, method, settings = model
    seconds = START + READING * images
    if isinstance(spec, TrainSpec | AdaptSpec):
        # Scoring mostly finds these in the cache.
        seconds += FEATURES * images * isinstance(settings, of.Backbone)
        seconds += _masks(images) * settings.needs_masks
        values = settings.model_dump()
        steps = values.get("steps" if isinstance(spec, TrainSpec) else "adapt_steps", 0)
        known = (cost for kind, cost in SAMPLE.items() if isinstance(settings, kind))
        sample = TUNED_SAMPLE if values.get("finetune") else next(known, PLAIN_SAMPLE)
        seconds += steps * values.get("batch_size", 1) * sample
    return f"{spec.kind} {task} {method}", seconds


def estimate(session: Session, project: str, roles: Sequence[Role]) -> EstimateView:
    done = select(JobRow.role, JobRow.served).filter_by(project_id=project, status="succeeded")
    ratios = defaultdict(list)
    for role, served in session.execute(done.order_by(JobRow.id.desc()).limit(REMEMBERED_JOBS)):
        # An experiment's own time includes its steps'.
        if role.get("estimate") and role["work"] != "experiment":
            ratios[role["work"]].append(served / role["estimate"])
    return EstimateView(
        steps=len(roles),
        seconds=sum(role.estimate * median(ratios.get(role.work, [1])) for role in roles),
        measured=all(role.work in ratios for role in roles if role.work != "experiment"),
    )


def _masks(images: int) -> float:
    return SAM * min(images, SAM_IMAGES) + STUDENT * images
