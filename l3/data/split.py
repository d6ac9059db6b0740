"""Which images are held out. Unless the dataset says, it follows their content."""

import numpy as np
from numpy.typing import NDArray

from l3.errors import InvalidDataset

HELD_OUT_SHARE = 0.2
HELD_OUT = "held_out"
"""The column with which a dataset sets its own split."""
_ANSWERS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def as_given(cells: list[str], content: NDArray[np.int32]) -> NDArray[np.bool_]:
    """For each distinct image, from a cell for each file. A held-out copy holds out the image."""
    for cell in sorted({cell.lower() for cell in cells} - {"", *_ANSWERS}):
        raise InvalidDataset(f"The column {HELD_OUT} holds {cell!r}. Give true or false.")
    return np.bincount(content, [_ANSWERS.get(cell.lower(), False) for cell in cells]) > 0


def hold_out(digests: NDArray[np.uint8], groups: list[tuple[int, str]]) -> NDArray[np.bool_]:
    """For (N, 32) distinct digests in order, and (image, group name) memberships.

    Groups that share an image go together, and follow their first image.
    """
    leaders = _first_of_group(len(digests), groups)
    # The last bytes: a group's first digest is not uniform in its leading ones.
    draws = (np.ascontiguousarray(digests[:, -4:]).view(">u4")[:, 0] / 2**32)[leaders]
    # A handful of images or groups still leaves one on each side.
    return ((draws < HELD_OUT_SHARE) | (draws == draws.min())) & (draws < draws.max())


def _first_of_group(count: int, groups: list[tuple[int, str]]) -> NDArray[np.int64]:
    leaders = list(range(count))

    def leader(image: int) -> int:
        while leaders[image] != image:
            leaders[image] = leaders[leaders[image]]
            image = leaders[image]
        return image

    members: dict[str, int] = {}
    for image, group in groups:
        first, second = sorted((leader(image), leader(members.setdefault(group, image))))
        leaders[second] = first
    return np.array([leader(image) for image in range(count)])
