"""These rules say when a dataset's own masks replace SAM's. This module imports no torch."""

from l3.core.settings import MaskSettings, Settings
from l3.data.dataset import Dataset
from l3.errors import InvalidDataset


def takes_own_masks(settings: Settings, dataset: Dataset) -> bool:
    if not (isinstance(settings, MaskSettings) and settings.needs_masks):
        return False
    if dataset.index.feature_width:
        return dataset.has_own_masks
    return settings.preset == "own" or (settings.preset == "auto" and dataset.has_own_masks)


def check_masks(settings: Settings, dataset: Dataset) -> None:
    """Refuse a dataset whose own masks are needed, but are absent or too sparse."""
    if not (isinstance(settings, MaskSettings) and takes_own_masks(settings, dataset)):
        return
    if not dataset.has_own_masks:
        raise InvalidDataset(
            "The preset 'own' needs a dataset that brings its masks, and this one has none. "
            "Add them, or train or adapt with preset=auto."
        )
    masked = int((dataset.index.mask_spans[dataset.index.content, 1] > 0).sum())
    if settings.preset == "auto" and masked < len(dataset) / 2:
        raise InvalidDataset(
            f"The dataset brings masks for only {masked} of its {len(dataset)} images. Set "
            "preset=fast to use SAM's masks, or preset=own if the other images truly have none."
        )
