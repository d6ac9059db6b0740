"""This turns a dataset's rows into `Inputs`, which are all that a model may see of them."""

from collections.abc import Sequence

from l3.core.settings import MaskSettings, Settings
from l3.data.dataset import Dataset
from l3.data.inputs import Inputs
from l3.data.masks import Masks
from l3.masks.extraction import choose_masker
from l3.masks.masker import Masker
from l3.workspace import Workspace


def masker_for(dataset: Dataset, settings: Settings, workspace: Workspace) -> Masker | None:
    """Return the masker for this dataset, or None if no masks need to be made or read."""
    if dataset.index.feature_width and not dataset.has_own_masks:
        return None
    if isinstance(settings, MaskSettings) and settings.needs_masks:
        return choose_masker(dataset, settings, workspace)
    return None


def inputs_of(dataset: Dataset, rows: Sequence[int], masker: Masker | None) -> Inputs:
    features = dataset.index.feature_width

    def boxes_of(row: int) -> Masks:
        return dataset.regions(row).as_masks() if features else Masks(1, 1, ())

    masks_of = masker.extract(dataset, rows) if masker else boxes_of
    return Inputs(
        digests=[dataset.samples[row].digest for row in rows],
        image=lambda index: dataset.image(rows[index]),
        masks=lambda index: masks_of(rows[index]),
        regions=(lambda index: dataset.regions(rows[index])) if features else None,
        cache_suffix=dataset.cache_suffix,
    )
