"""Source-train, target-adapt, evaluate and predict, with no service around them."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from PIL import Image

from l3 import catalog
from l3.causal.concepts import Value
from l3.checkpoint import Checkpoint, build_task, model_class, short_hashes, weights_digest
from l3.data.dataset import Dataset
from l3.data.images import as_seen
from l3.data.regions import Regions
from l3.errors import InvalidDataset
from l3.manifest import Manifest, Shift
from l3.methods.base import Inputs
from l3.segment.extraction import choose_look
from l3.segment.look import Look
from l3.segment.masks import Masks
from l3.settings import MaskSettings, Settings
from l3.tasks.base import finite
from l3.workspace import Workspace

SHIFT_IMAGES = 2000


@dataclass(frozen=True)
class Score:
    name: str
    value: float
    samples: int


def train(
    dataset: Dataset,
    task: str,
    method: str,
    settings: Mapping[str, Any] | None = None,
    *,
    target: Dataset | None = None,
    seed: int = 0,
    workspace: Workspace | None = None,
) -> Checkpoint:
    """Train on a labelled source, leaving its held-out images for `evaluate`.

    `target` is for a method that trains with its images, such as `dann`.
    """
    workspace = workspace or Workspace()
    catalog.check_target_given(task, method, target is not None)
    chosen = catalog.train_settings(task, method, settings or {})
    labels = catalog.training_labels(task, dataset, chosen)
    rows = catalog.find_task(task).training_rows(dataset, labels)
    labels = labels.renumbered(rows)

    torch.manual_seed(seed)
    task_module = build_task(task, labels.levels, chosen)
    model = model_class(task, method)(chosen, task_module.width, None).to(workspace.device)
    look = _choose_look(dataset, chosen, workspace)
    source = replace(_inputs(dataset, rows, look), questions=labels.asked())

    # Seeded again, so that weights do not depend on what had to be computed for the cache.
    torch.manual_seed(seed)
    supervision, seen = task_module.supervision(labels), short_hashes([])
    if target is None:
        model.fit(source, supervision, workspace)
    else:
        beside = _inputs(target, catalog.adaptation_rows(task, target), None)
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
        labels=labels.levels,
        built_with=model.built_with,
        segmenter=look.spec if look else None,
        source_digest=dataset.images_digest,
        target_digest=None if target is None else target.images_digest,
        graph=task_module.edges,
    )
    student = look.student_weights if look else {}
    trained_on = np.unique(short_hashes(source.digests))
    return Checkpoint(manifest, model, task_module.eval(), trained_on, seen, student)


def adapt(
    checkpoint: Checkpoint,
    dataset: Dataset,
    settings: Mapping[str, Any] | None = None,
    *,
    method: str | None = None,
    source: Dataset | None = None,
    seed: int | None = None,
    noise: int = 0,
    workspace: Workspace | None = None,
) -> Checkpoint:
    """A copy of the checkpoint, adapted to the target's images. Its labels are never read.

    `source` is for a method that adapts with its images, such as `adda`. `noise` is a step of
    diffusion noise on the target's appearance, for `vqa`.
    """
    workspace = workspace or Workspace()
    seed = checkpoint.manifest.seed if seed is None else seed
    chosen = catalog.adapt_settings(checkpoint.manifest, method, settings or {})
    task, method = checkpoint.manifest.task, method or checkpoint.manifest.method
    catalog.check_source_given(task, method, source is not None)
    catalog.check_noise(task, noise)
    catalog.check_input(checkpoint.manifest.feature_width, dataset.index.feature_width)
    dataset = catalog.as_target(task, dataset, checkpoint.manifest.source_digest)
    rows = catalog.adaptation_rows(task, dataset)
    look = _choose_look(dataset, chosen, workspace)
    target = replace(_inputs(dataset, rows, look), noise=noise)

    model = model_class(task, method)(chosen, checkpoint.task.width, checkpoint.model.built_with)
    model.load_state_dict(checkpoint.model.state_dict())
    model.to(workspace.device).eval()
    sample = replace(target, digests=target.digests[:SHIFT_IMAGES])
    afresh = catalog.find_method(task, method).starts_afresh
    spread = None if afresh else checkpoint.task.spread
    before = spread.distance(finite(model.predict(sample, workspace))) if spread else None

    torch.manual_seed(seed)
    if source is None:
        model.adapt(target, workspace)
    else:
        beside = _inputs(source, catalog.adaptation_rows(task, source), None)
        model.adapt_beside(target, beside, workspace)
    shift, task_module = None, copy.deepcopy(checkpoint.task)
    if task_module.spread and afresh:
        task_module.spread.fit(finite(model.predict(sample, workspace)))
    elif spread and before is not None:
        after = spread.distance(finite(model.predict(sample, workspace)))
        shift = Shift(before=before, after=after, images=len(sample))
    changes = {
        "method": method,
        "shift": shift,
        "noise": noise,
        "settings": chosen.model_dump(mode="json"),
        "seed": seed,
        "segmenter": look.spec if look else None,
        "parent": weights_digest(checkpoint.model.state_dict()),
        "target_digest": dataset.images_digest,
    }
    return replace(
        checkpoint,
        manifest=checkpoint.manifest.model_copy(update=changes),
        model=model.eval(),
        task=task_module,
        adapted_on=np.union1d(checkpoint.adapted_on, short_hashes(target.digests)),
        student=look.student_weights if look else {},
    )


def evaluate(
    checkpoint: Checkpoint,
    dataset: Dataset,
    *,
    standard_split: bool = False,
    noise: int = 0,
    workspace: Workspace | None = None,
) -> list[Score]:
    """Score on the labelled images that the checkpoint has not seen.

    `classify` also scores the images that it was adapted on. `standard_split` keeps only the
    images that adapting to this dataset would leave, so that methods compare on the same ones.
    """
    workspace = workspace or Workspace()
    manifest = checkpoint.manifest
    catalog.check_noise(manifest.task, noise)
    labels = catalog.checkpoint_labels(manifest, dataset)
    dataset = catalog.as_target(manifest.task, dataset, manifest.source_digest)
    seen, held_out = checkpoint.trained_on, None
    if not catalog.find_task(manifest.task).scores_adapted_images:
        seen = np.union1d(seen, checkpoint.adapted_on)
        held_out = standard_split or None
    candidates = np.array(dataset.by_content(labels.rows, held_out=held_out), np.int64)
    hashes = short_hashes(dataset.samples[row].digest for row in candidates)
    rows = candidates[~np.isin(hashes, seen)].tolist()
    if not rows and standard_split:
        return []
    if not rows:
        raise InvalidDataset(
            "No labelled image of this dataset is left to score: the checkpoint was fitted on "
            "all of them. Evaluate on other images, or give more."
        )
    labels = labels.renumbered(rows)
    inputs = checkpoint_inputs(checkpoint, dataset, rows, workspace)
    inputs = replace(inputs, questions=labels.asked(), noise=noise)
    outputs = checkpoint.model.to(workspace.device).predict(inputs, workspace)
    scores = checkpoint.task.score(outputs, labels, manifest.seed)
    counts = checkpoint.task.subsets(labels)
    return [Score(name, value, counts.get(name, len(outputs))) for name, value in scores.items()]


class Predictor:
    """A checkpoint kept warm. Pretrained models load at the first image that needs them."""

    def __init__(self, checkpoint: Checkpoint, workspace: Workspace | None = None) -> None:
        self._workspace = workspace or Workspace()
        self._checkpoint = checkpoint
        self._look = _carried_look(checkpoint, self._workspace)
        checkpoint.model.to(self._workspace.device)

    def predict(
        self,
        images: Sequence[Image.Image | Regions],
        do: Mapping[str, Value] | None = None,
        question: str | None = None,
    ) -> list[dict[str, Any]]:
        """`{"latents", …}`, `{"label", …}` or `{"answer", …}` for each image. Nothing is cached.

        `do` sets factors of a `causal` checkpoint, and adds `intervened`: all of them after that.
        `question` is for `vqa`, and so are `Regions` in place of images.
        """
        widths = {i.features.shape[1] if isinstance(i, Regions) else 0 for i in images}
        self._check(widths, do, question)
        if not images:
            return []
        pictures = [as_seen(image) for image in images if not isinstance(image, Regions)]
        regions = [image for image in images if isinstance(image, Regions)]
        masks = self._look.segment(pictures) if self._look else [r.as_masks() for r in regions]
        contents = [b"%d" % image.width + image.tobytes() for image in pictures]
        contents += [image.features.tobytes() for image in regions]
        inputs = Inputs(
            [hashlib.sha256(content).hexdigest() for content in contents],
            pictures.__getitem__,
            masks.__getitem__,
            regions.__getitem__ if regions else None,
        )
        return self._describe(inputs, replace(self._workspace, cache=None), do, question)

    def predict_dataset(
        self, dataset: Dataset, do: Mapping[str, Value] | None = None, question: str | None = None
    ) -> list[dict[str, Any]]:
        """A prediction with its `file_name` for each image, in the dataset's order."""
        self._check({dataset.index.feature_width}, do, question)
        inputs = _inputs(dataset, range(len(dataset)), self._look)
        described = self._describe(inputs, self._workspace, do, question)
        predictions = zip(dataset.samples, described, strict=True)
        return [{"file_name": sample.file_name, **values} for sample, values in predictions]

    @property
    def takes_features(self) -> bool:
        return bool(self._checkpoint.manifest.feature_width)

    def _check(
        self, widths: set[int], do: Mapping[str, Value] | None, question: str | None
    ) -> None:
        manifest = self._checkpoint.manifest
        catalog.check_interventions(manifest, do or {})
        catalog.check_asked(manifest, question)
        for width in widths:
            catalog.check_input(manifest.feature_width, width)

    def _describe(
        self,
        inputs: Inputs,
        workspace: Workspace,
        do: Mapping[str, Value] | None,
        question: str | None,
    ) -> list[dict[str, Any]]:
        task, model = self._checkpoint.task, self._checkpoint.model
        if question:
            inputs = replace(inputs, questions=[(index, question) for index in range(len(inputs))])
        outputs = model.predict(inputs, workspace)
        rows = task.describe(outputs)
        for row, factors in zip(rows, task.intervene(outputs, do) if do else [], strict=False):
            row["intervened"] = factors
        if question:
            rows = [row | {"unknown_words": model.unknown_words(question)} for row in rows]
        return rows


def checkpoint_inputs(
    checkpoint: Checkpoint, dataset: Dataset, rows: Sequence[int], workspace: Workspace
) -> Inputs:
    """Those rows of a dataset, with the masks that the checkpoint predicts from."""
    return _inputs(dataset, rows, _carried_look(checkpoint, workspace))


def _choose_look(dataset: Dataset, settings: Settings, workspace: Workspace) -> Look | None:
    if dataset.index.feature_width and not dataset.has_own_masks:
        return None
    if isinstance(settings, MaskSettings) and settings.needs_masks:
        return choose_look(dataset, settings, workspace)
    return None


def _carried_look(checkpoint: Checkpoint, workspace: Workspace) -> Look | None:
    spec = checkpoint.manifest.segmenter
    return Look(spec, workspace, checkpoint.student) if spec else None


def _inputs(dataset: Dataset, rows: Sequence[int], look: Look | None) -> Inputs:
    features = dataset.index.feature_width

    def boxes_of(row: int) -> Masks:
        return dataset.regions(row).as_masks() if features else Masks(1, 1, ())

    masks_of = look.extract(dataset, rows) if look else boxes_of
    return Inputs(
        digests=[dataset.samples[row].digest for row in rows],
        image=lambda index: dataset.image(rows[index]),
        masks=lambda index: masks_of(rows[index]),
        regions=(lambda index: dataset.regions(rows[index])) if features else None,
    )
