"""This trains a model on a labelled source."""

from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from typing import Any

import numpy as np
import torch

from l3 import catalog
from l3.core.hashes import short_hashes
from l3.core.manifest import Manifest
from l3.core.pixels import OWN_PIXELS, Pixels
from l3.data.dataset import Data, Dataset
from l3.engine.loading import build_task, model_class
from l3.engine.validate.requests import TrainRequest
from l3.masks.extraction import masker_for
from l3.masks.inputs import inputs_of
from l3.tasks.checkpoint import Checkpoint
from l3.workspace import Workspace, leases_cache


@leases_cache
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
    workspace = workspace or Workspace()
    request = TrainRequest(
        task, method, settings or {}, with_target=target is not None, hold_out=hold_out
    )
    method, chosen = request.method, request.settings
    dataset, target, check = Dataset.of(dataset), optional_dataset(target), optional_dataset(check)
    labels = request.source_labels(dataset)
    target = None if target is None else target.without(check)
    rows = catalog.find_task(task).training_rows(dataset, labels)
    labels = labels.renumbered(rows)

    torch.manual_seed(seed)
    task_module = build_task(task, labels.levels, chosen)
    model = model_class(task, method)(chosen, task_module.width, None).to(workspace.device)
    identity = task, method, chosen, seed, hold_out, contents_of(dataset), contents_of(target)
    with workspace.resuming(*identity) as workspace:
        masker = masker_for(dataset, chosen, workspace)
        source = replace(inputs_of(dataset, rows, masker), questions=labels.asked())

        # Seeded again, so that weights do not depend on what had to be computed for the cache.
        torch.manual_seed(seed)
        supervision, seen = task_module.supervision(labels), short_hashes([])
        if target is None:
            model.fit(source, supervision, workspace)
        else:
            beside = inputs_of(target, request.target_rows(target), None)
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
        segmenter=masker.spec if masker else None,
        source_digest=dataset.images_digest,
        target_digest=None if target is None else target.images_digest,
        hold_out=hold_out,
        graph=task_module.edges,
    )
    model.conceal()
    if not manifest.keeps_decoder:
        model.drop_decoder()
    student = masker.student_weights if masker else {}
    trained_on, order = np.unique(short_hashes(source.digests), return_index=True)
    weights = None if model.image_weights is None else model.image_weights[order]
    return Checkpoint(manifest, model, task_module.eval(), trained_on, seen, student, weights)


def optional_dataset(data: Data | None, pixels: Pixels = OWN_PIXELS) -> Dataset | None:
    return None if data is None else Dataset.of(data, pixels)


def contents_of(dataset: Dataset | None) -> tuple[str, str] | None:
    """Identify a dataset's contents for resuming.

    Its digest alone would not do, since that stays the same when a check set is taken out.
    """
    return (
        None
        if dataset is None
        else (
            dataset.digest + dataset.cache_suffix,
            sha256(np.sort(dataset.index.content).data).hexdigest(),
        )
    )
