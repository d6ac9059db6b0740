"""This writes a dataset's masks as files for people and other programs."""

import json
from collections.abc import Callable
from pathlib import Path

from l3.core.atomic import staging_folder
from l3.core.segmenter_spec import MaskReport
from l3.core.settings import MaskSettings
from l3.data.dataset import Dataset
from l3.data.drawing import overlay, sheet, thumbnail
from l3.data.masks import Masks
from l3.masks.extraction import choose_masker
from l3.workspace import Workspace, leases_cache

PREVIEWED = 24
PREVIEW_COLUMNS = 4


@leases_cache
def write_masks(
    dataset: Dataset,
    settings: MaskSettings,
    workspace: Workspace,
    out: Path,
    sample: int | None = None,
) -> MaskReport:
    """Write masks.jsonl and preview.png, for every image or for a sample drawn by content."""
    shuffled = dataset.by_content(range(len(dataset)))[:sample]
    rows = range(len(dataset)) if sample is None else sorted(shuffled)
    masker = choose_masker(dataset, settings, workspace, len(shuffled))
    masks_of = masker.extract(dataset, rows)
    with staging_folder(out) as folder:
        with (folder / "masks.jsonl").open("w", encoding="utf-8") as file:
            for done, row in enumerate(rows, 1):
                image = dataset.samples[row]
                masks = masks_of(row).as_coco(image.height, image.width)
                print(json.dumps({"file_name": image.file_name, "masks": masks}), file=file)
                workspace.progress("Writing masks", done, len(rows))
        _preview(dataset, shuffled[:PREVIEWED], masks_of, folder / "preview.png")
    return MaskReport(segmenter=masker.spec, images=len(rows), computed=masker.computed)


def _preview(
    dataset: Dataset, rows: list[int], masks_of: Callable[[int], Masks], out: Path
) -> None:
    tiles = []
    for row in rows:
        image = thumbnail(dataset.image(row))
        tiles += [image, overlay(image, masks_of(row))]
    sheet(tiles, 2 * PREVIEW_COLUMNS).save(out)
