"""From a dataset's rows to what a model may see of them."""

from collections.abc import Sequence

from l3.checkpoint import Checkpoint
from l3.data.dataset import Dataset
from l3.methods.base import Inputs
from l3.segment.extraction import choose_look
from l3.segment.look import Look
from l3.segment.masks import Masks
from l3.settings import MaskSettings, Settings
from l3.workspace import Workspace


def checkpoint_inputs(
    checkpoint: Checkpoint, dataset: Dataset, rows: Sequence[int], workspace: Workspace
) -> Inputs:
    """Those rows of a dataset, with the masks that the checkpoint predicts from."""
    return inputs_of(dataset, rows, carried_look(checkpoint, workspace))


def look_for(dataset: Dataset, settings: Settings, workspace: Workspace) -> Look | None:
    if dataset.index.feature_width and not dataset.has_own_masks:
        return None
    if isinstance(settings, MaskSettings) and settings.needs_masks:
        return choose_look(dataset, settings, workspace)
    return None


def carried_look(checkpoint: Checkpoint, workspace: Workspace) -> Look | None:
    spec = checkpoint.manifest.segmenter
    return Look(spec, workspace, checkpoint.student) if spec else None


def inputs_of(dataset: Dataset, rows: Sequence[int], look: Look | None) -> Inputs:
    features = dataset.index.feature_width

    def boxes_of(row: int) -> Masks:
        return dataset.regions(row).as_masks() if features else Masks(1, 1, ())

    masks_of = look.extract(dataset, rows) if look else boxes_of
    return Inputs(
        digests=[dataset.samples[row].digest for row in rows],
        image=lambda index: dataset.image(rows[index]),
        masks=lambda index: masks_of(rows[index]),
        regions=(lambda index: dataset.regions(rows[index])) if features else None,
        cache_suffix=dataset.cache_suffix,
    )
