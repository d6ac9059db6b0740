"""This chooses a dataset's segmenter, and fills the cache with its masks."""

from l3.core.segmenter_spec import MaskReport, SegmenterSpec
from l3.core.settings import MaskSettings, Settings
from l3.data.dataset import Dataset
from l3.masks.distil.distillation import AUTO_DISTILS_FROM, distil
from l3.masks.masker import Masker
from l3.masks.own import check_masks, takes_own_masks
from l3.masks.sam.weights import sam_spec
from l3.workspace import Workspace, leases_cache


def masker_for(dataset: Dataset, settings: Settings, workspace: Workspace) -> Masker | None:
    """Return the masker for this dataset, or None if no masks need to be made or read."""
    if dataset.index.feature_width and not dataset.has_own_masks:
        return None
    if isinstance(settings, MaskSettings) and settings.needs_masks:
        return choose_masker(dataset, settings, workspace)
    return None


def choose_masker(
    dataset: Dataset, settings: MaskSettings, workspace: Workspace, images: int | None = None
) -> Masker:
    """Choose a segmenter from the dataset and settings, never from a clock or the cache.

    `images` is how many will be segmented, if not all.
    """
    preset = settings.for_masks.preset
    check_masks(settings, dataset)
    if takes_own_masks(settings, dataset):
        return Masker(SegmenterSpec(preset="own", max_masks=settings.max_masks), workspace)
    sam = Masker(sam_spec(settings), workspace)
    images = images or len(dataset.by_content(range(len(dataset))))
    if preset == "distilled" or (preset == "auto" and images >= AUTO_DISTILS_FROM):
        return distil(sam, dataset, workspace)
    return sam


@leases_cache
def extract(
    dataset: Dataset, settings: MaskSettings, workspace: Workspace, part: tuple[int, int] = (0, 1)
) -> MaskReport:
    """Cache the masks of one part of the dataset. `part` is (index, number of parts)."""
    masker = choose_masker(dataset, settings, workspace)
    rows = dataset.by_content(range(len(dataset)))[part[0] :: part[1]]
    masker.extract(dataset, rows)
    return MaskReport(segmenter=masker.spec, images=len(rows), computed=masker.computed)
