"""This turns a dataset's rows into `Inputs`, which are all that a model may see of them."""

from collections.abc import Sequence

from l3.data.dataset import Dataset
from l3.data.inputs import ImageFiles, Inputs
from l3.data.masks import Masks
from l3.masks.masker import Masker


def inputs_of(dataset: Dataset, rows: Sequence[int], masker: Masker | None) -> Inputs:
    features = dataset.index.feature_width

    def boxes_of(row: int) -> Masks:
        return dataset.regions(row).as_masks() if features else Masks(1, 1, ())

    masks_of = masker.extract(dataset, rows) if masker else boxes_of
    return Inputs(
        digests=[dataset.samples[row].digest for row in rows],
        image=ImageFiles(dataset.image, rows),
        masks=lambda index: masks_of(rows[index]),
        regions=(lambda index: dataset.regions(rows[index])) if features else None,
        cache_suffix=dataset.cache_suffix,
    )
