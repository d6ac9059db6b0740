"""Source-train and target-adapt."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from typing import Any

import numpy as np
import torch

from l3 import catalog
from l3.checkpoint import Checkpoint, build_task, model_class, short_hashes, weights_digest
from l3.data.dataset import Data, Dataset
from l3.data.options import OWN_PIXELS, Pixels
from l3.engine.checking import compare, unseen_labels
from l3.engine.inputs import inputs_of, look_for
from l3.engine.judging import verdict_on
from l3.manifest import FORMAT_VERSION, Manifest
from l3.outcomes import Shift
from l3.tasks.base import finite
from l3.workspace import Workspace

SHIFT_IMAGES = 2000


def train(
    dataset: Data,
    task: str,
    method: str | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    target: Data | None = None,
    check: Data | None = None,
    hold_out: bool = False,
    seed: int = 0,
    workspace: Workspace | None = None,
) -> Checkpoint:
    """Train on a labelled source, leaving its held-out images for `evaluate`.

    `target` is for a method that trains with its images, such as `dann`. It never sees those of
    `check`. For `hold_out`, see `adapt`.
    """
    workspace, method = workspace or Workspace(), method or catalog.find_task(task).default_method
    catalog.check_target_given(task, method, target is not None)
    chosen = catalog.train_settings(task, method, settings or {})
    dataset, target, check = Dataset.of(dataset), _opened(target), _opened(check)
    labels = catalog.training_labels(task, dataset, chosen)
    catalog.class_shares(labels.levels, chosen)
    target = None if target is None else target.without(check)
    rows = catalog.find_task(task).training_rows(dataset, labels)
    labels = labels.renumbered(rows)

    torch.manual_seed(seed)
    task_module = build_task(task, labels.levels, chosen)
    model = model_class(task, method)(chosen, task_module.width, None).to(workspace.device)
    identity = task, method, chosen, seed, hold_out, _contents(dataset), _contents(target)
    with workspace.resuming(*identity) as workspace:
        look = look_for(dataset, chosen, workspace)
        source = replace(inputs_of(dataset, rows, look), questions=labels.asked())

        # Seeded again, so that weights do not depend on what had to be computed for the cache.
        torch.manual_seed(seed)
        supervision, seen = task_module.supervision(labels), short_hashes([])
        if target is None:
            model.fit(source, supervision, workspace)
        else:
            beside = inputs_of(target, catalog.adaptation_rows(task, target, hold_out), None)
            model.fit_beside(source, supervision, beside, workspace)
            seen = np.unique(short_hashes(beside.digests))
        model.eval()
        task_module.fit(lambda: model.predict(source, workspace), labels, workspace)
    manifest = Manifest(
        task=task,
        method=method,
        settings=chosen.model_dump(mode="json"),
        seed=seed,
        input_size=model.input_size,
        feature_width=dataset.index.feature_width,
        pixels=(dataset if target is None else target).index.pixels,
        labels=labels.levels,
        built_with=model.built_with,
        segmenter=look.spec if look else None,
        source_digest=dataset.images_digest,
        target_digest=None if target is None else target.images_digest,
        hold_out=hold_out,
        graph=task_module.edges,
    )
    model.conceal()
    if not manifest.keeps_decoder:
        model.drop_decoder()
    student = look.student_weights if look else {}
    trained_on, order = np.unique(short_hashes(source.digests), return_index=True)
    weights = None if model.image_weights is None else model.image_weights[order]
    return Checkpoint(manifest, model, task_module.eval(), trained_on, seen, student, weights)


def adapt(
    checkpoint: Checkpoint,
    dataset: Data,
    settings: Mapping[str, Any] | None = None,
    *,
    method: str | None = None,
    source: Data | None = None,
    check: Data | None = None,
    seed: int | None = None,
    noise: int = 0,
    hold_out: bool = False,
    workspace: Workspace | None = None,
) -> Checkpoint:
    """A copy of the checkpoint, adapted to the target's images. Its labels are never read.

    `source` is for a method that adapts with its images, such as `adda`. `noise` is a step of
    diffusion noise on the target's appearance, for `vqa`. `hold_out` leaves the target's held-out
    images unseen, as every task but `classify` does anyway. `check` has a few labelled target
    images: they are left out, and scored before and after as the manifest's `check`.
    """
    workspace = workspace or Workspace()
    seed = checkpoint.manifest.seed if seed is None else seed
    chosen = catalog.adapt_settings(checkpoint.manifest, method, settings or {})
    task, method = checkpoint.manifest.task, catalog.adapt_method(checkpoint.manifest, method)
    catalog.check_source_given(task, method, source is not None)
    catalog.check_noise(task, noise)
    dataset = Dataset.of(dataset, checkpoint.manifest.pixels.for_new_domain)
    source = _opened(source, checkpoint.manifest.pixels)
    check = _opened(check, dataset.index.pixels)
    catalog.check_input(checkpoint.manifest.feature_width, dataset.index.feature_width)
    checked = None if check is None else unseen_labels(checkpoint, check)
    dataset = catalog.as_target(task, dataset.without(check), checkpoint.manifest.source_digest)
    rows = catalog.adaptation_rows(task, dataset, hold_out)
    parent = weights_digest(checkpoint.model.state_dict())
    identity = parent, method, chosen, seed, noise, hold_out, _contents(dataset), _contents(source)
    with workspace.resuming(*identity, "masks") as resumed:
        look = look_for(dataset, chosen, resumed)
    if check is not None:
        inputs_of(check, [], look)  # Refuses now a check set that lacks its own masks.
    target = replace(inputs_of(dataset, rows, look), noise=noise)
    if shares := catalog.class_shares(checkpoint.manifest.labels, chosen):
        target = replace(target, class_shares=torch.tensor(shares, device=workspace.device))

    torch.manual_seed(seed)  # A decoder that the checkpoint lacks starts from random weights.
    model = model_class(task, method)(chosen, checkpoint.task.width, checkpoint.model.built_with)
    model.take_over(checkpoint.model)
    model.to(workspace.device).eval()
    sample = target.first(SHIFT_IMAGES)
    afresh = catalog.find_method(task, method).starts_afresh
    spread = None if afresh else checkpoint.task.spread
    before = spread.distance(finite(model.predict(sample, workspace))) if spread else None

    torch.manual_seed(seed)
    with workspace.resuming(*identity) as resumed, resumed.with_cache() as cached:
        if source is None:
            model.adapt(target, cached)
        else:
            beside = inputs_of(source, catalog.adaptation_rows(task, source), None)
            model.adapt_beside(target, beside, cached)
        verdict = verdict_on(checkpoint.model, model, target, cached)
    model.conceal()
    if not checkpoint.manifest.keeps_decoder:
        model.drop_decoder()
    shift, task_module = None, copy.deepcopy(checkpoint.task)
    if task_module.spread and afresh:
        task_module.spread.fit(finite(model.predict(sample, workspace)))
    elif spread and before is not None:
        after = spread.distance(finite(model.predict(sample, workspace)))
        shift = Shift(before=before, after=after, images=len(sample))
    changes = {
        "format_version": FORMAT_VERSION,
        "method": method,
        "pixels": dataset.index.pixels,
        "shift": shift,
        "verdict": verdict,
        "check": None,
        "noise": noise,
        "hold_out": hold_out,
        "settings": chosen.model_dump(mode="json"),
        "seed": seed,
        "segmenter": look.spec if look else None,
        "parent": parent,
        "target_digest": dataset.images_digest,
    }
    adapted = replace(
        checkpoint,
        manifest=checkpoint.manifest.model_copy(update=changes),
        model=model.eval(),
        task=task_module,
        adapted_on=np.union1d(checkpoint.adapted_on, short_hashes(target.digests)),
        student=look.student_weights if look else {},
    )
    if check is not None and checked is not None:
        adapted.manifest.check = compare(checkpoint, adapted, check, checked, workspace)
    return adapted


def _opened(data: Data | None, pixels: Pixels = OWN_PIXELS) -> Dataset | None:
    return None if data is None else Dataset.of(data, pixels)


def _contents(dataset: Dataset | None) -> tuple[str, str] | None:
    """Its digest is that of the whole, even where a check set was taken out."""
    return (
        None
        if dataset is None
        else (
            dataset.digest + dataset.cache_suffix,
            sha256(np.sort(dataset.index.content).data).hexdigest(),
        )
    )
