"""These functions give what a task may use of a dataset, or raise `InvalidDataset`."""

from l3.catalog import find_task
from l3.core.manifest import Manifest
from l3.core.settings import MaskSettings, Settings
from l3.data.dataset import Dataset
from l3.data.labels import Labels
from l3.engine.validate.settings import stored_settings
from l3.errors import InvalidDataset
from l3.masks.own import check_masks
from l3.tasks.entry import Levels


def check_input(trained_on: int, given: int) -> None:
    """Compare two widths of precomputed features, where 0 stands for images."""
    if trained_on != given:
        old, new = (f"features of {n} values" if n else "images" for n in (trained_on, given))
        raise InvalidDataset(f"The model learns from {old}, and cannot read {new}. Give the same.")


def check_readable(manifest: Manifest, dataset: Dataset) -> None:
    """Refuse a dataset that lacks what the checkpoint predicts from."""
    check_input(manifest.feature_width, dataset.index.feature_width)
    if manifest.segmenter and manifest.segmenter.preset == "own":
        check_masks(MaskSettings(preset="own"), dataset)


def training_labels(task: str, dataset: Dataset, settings: Settings | None = None) -> Labels:
    if dataset.index.held_out.all():
        raise InvalidDataset("Its held_out column holds out every image, so none is left to learn.")
    return _labels(task, dataset, settings, None)


def scoring_labels(
    task: str, dataset: Dataset, source: Levels, settings: Settings | None = None
) -> Labels:
    """Return the labels that score a model which was trained on the `source` levels."""
    labels = _labels(task, dataset, settings, source)
    find_task(task).check_scorable(labels, source)
    return labels


def checkpoint_labels(manifest: Manifest, dataset: Dataset) -> Labels:
    """Return the labels that score a checkpoint."""
    check_input(manifest.feature_width, dataset.index.feature_width)
    return scoring_labels(manifest.task, dataset, manifest.labels, stored_settings(manifest))


def check_set_labels(task: str, check: Dataset, source: Levels, settings: Settings) -> Labels:
    try:
        labels = scoring_labels(task, check, source, settings)
        find_task(task).check_check_set(labels, source)
    except InvalidDataset as error:
        raise InvalidDataset(f"The check set cannot be scored. {error}") from None
    return labels


def can_score(manifest: Manifest, dataset: Dataset) -> bool:
    """Say whether any label scores the checkpoint. A check set may have taken them all."""
    try:
        return len(checkpoint_labels(manifest, dataset)) > 0
    except InvalidDataset:
        return False


def is_scored(
    task: str, dataset: Dataset, source: Levels, settings: Settings | None = None
) -> bool:
    """Say whether its labels score a model. Labels that are meant to, but are faulty, raise."""
    try:
        scoring_labels(task, dataset, source, settings)
    except InvalidDataset:
        if find_task(task).has_labels_for(dataset, source):
            raise
        return False
    return True


def adapts_on_all(task: str, dataset: Dataset) -> bool:
    """Say whether adaptation takes this target's held-out images too, unless told not to."""
    return find_task(task).scores_adapted_images and not dataset.index.has_own_split


def adaptation_rows(task: str, dataset: Dataset, hold_out: bool = False) -> list[int]:
    """Return the images to adapt on."""
    held_out = None if adapts_on_all(task, dataset) and not hold_out else False
    rows = dataset.by_content(range(len(dataset)), held_out=held_out)
    if len(rows) < 2:
        raise InvalidDataset(
            f"The target has {len(rows)} distinct images to adapt on, and needs at least 2."
        )
    return rows


def _labels(
    task: str, dataset: Dataset, settings: Settings | None, source: Levels | None
) -> Labels:
    entry = find_task(task)
    if "features" not in entry.options:
        check_input(0, dataset.index.feature_width)
    options = settings.label_options(source) if settings else {}
    return entry.read_labels(dataset, training=source is None, **options)
