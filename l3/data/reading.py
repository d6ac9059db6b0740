"""Describes in words how a scan read a dataset, for the dataset's report."""

import posixpath
from collections import Counter
from collections.abc import Iterator

from l3.core.outcomes import PassedOver, Reading
from l3.core.pixels import Pixels
from l3.data.depth import is_clipped, is_flat, ranges_mismatch
from l3.data.examining import ExaminedImages
from l3.data.formats.folder_classes import short_list
from l3.data.labelling.findings import Labelling
from l3.data.split import Split

MOST_LISTED = 1000
_SPLITS = {
    "column": "as the column held_out says",
    "folders": "the test and validation parts, which are never trained on",
    "folders and content": "the unlabelled test part, and about a fifth of the rest to score on",
    "content": "about a fifth, chosen by their content",
}


def reading_of(
    names: list[str], labelling: Labelling, images: ExaminedImages, split: Split, pixels: Pixels
) -> Reading:
    skipped = [images.failures[row] for row in sorted(images.failures)]
    passed_over = [PassedOver(what=what, why=why) for what, why in labelling.passed_over]
    if more := len(passed_over[MOST_LISTED:]):
        passed_over[MOST_LISTED:] = [PassedOver(what=f"{more:,} more", why="too many to list")]
    endings = Counter(posixpath.splitext(name)[1].lower() for name in names)
    return Reading(
        classes_from=labelling.classes.origin if labelling.classes else None,
        columns={name: column.tables[:10] for name, column in labelling.columns.items()},
        passed_over=passed_over,
        skipped=skipped,
        formats={} if images.feature_width else dict(endings.most_common()),
        split=list(_about_split(labelling, split)),
        notes=list(_about_pixels(images, pixels)),
        fault=labelling.fault or labelling.class_fault,
    )


def _about_split(labelling: Labelling, split: Split) -> Iterator[str]:
    held_out, images = int(split.held_out.sum()), len(split.held_out)
    yield f"Held out, {held_out:,} of {images:,}: {_SPLITS[split.made_by]}."
    if labelling.split_columns and split.made_by != "column":
        yield f"The parts are named in {short_list(labelling.split_columns)}."
    if any(labelling.groups) and split.made_by != "column":
        yield "The images of one group stay on one side of the split."
    if split.near_duplicates:
        yield (
            f"{split.near_duplicates:,} images are near-duplicates or neighbouring frames. The "
            "split keeps those that are alike together."
        )
    if split.moved:
        yield f"{split.moved:,} training images are held out too, as they resemble held-out ones."


def _about_pixels(images: ExaminedImages, pixels: Pixels) -> Iterator[str]:
    if images.deep and isinstance(pixels.range, tuple):
        yield (
            f"{len(images.deep):,} images have more than 8 bits. They are all read with "
            f"{pixels.range[0]:g} as black and {pixels.range[1]:g} as white."
        )
    elif images.deep:
        yield (
            f"{len(images.deep):,} images have more than 8 bits. Each is scaled by its own type, "
            "as it was when this checkpoint was trained."
        )
    if (own := images.pixel_range) and ranges_mismatch(own, pixels.range):
        yield (
            f"Their own range is {own[0]:g} to {own[1]:g}, so they lose most of what they show. "
            "Adapt the checkpoint to them, or give --pixel-range."
        )
    elif is_flat(images.deep.values(), pixels.range):
        yield "Most of them keep only a few shades in that range. To narrow it, give --pixel-range."
    elif odd := sum(is_clipped(extent, pixels.range) for extent in images.deep.values()):
        yield f"{odd:,} of them reach far beyond that range, and are clipped to it."
    if images.paged:
        which = f"Page {', '.join(map(str, pixels.pages))}" if pixels.pages else "Every full page"
        yield (
            f"{len(images.paged):,} TIFFs have several pages or bands. {which} is read, and "
            "several become red, green and blue."
        )
    if images.animated:
        yield f"{len(images.animated):,} images are animated. The first frame of each is read."
