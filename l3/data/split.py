"""Which images are held out. Unless the dataset says, it follows their content."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from l3.data.copy_names import named_copies, originals
from l3.data.fingerprints import Fingerprints, Numbers
from l3.data.near_duplicates import near_pairs
from l3.data.videos import find_videos
from l3.errors import InvalidDataset

HELD_OUT_SHARE = 0.2
HELD_OUT = "held_out"
"""The column with which a dataset sets its own split."""
_ANSWERS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_MAX_WHOLE = 32
"""A chain of more similar images than this is cut, and does not go to one side whole."""

Flags = NDArray[np.bool_]


class Split(NamedTuple):
    held_out: Flags
    """A flag for each distinct image."""
    made_by: Literal["column", "folders", "folders and content", "content"]
    near_duplicates: int
    """How many distinct images have a near-duplicate or are frames. A column skips the search."""
    moved: int = 0
    """How many images outside the held-out folders are held out for being like one inside."""


class _Links(NamedTuple):
    """What ties images together, as (2, N) arrays of pairs."""

    groups: Numbers
    copies: Numbers
    neighbours: Numbers
    chains: list[Numbers]
    """Videos and other long chains of similar images, each in order."""


def split(
    digests: NDArray[np.uint8],
    fingerprints: Fingerprints | None,
    names: Sequence[str],
    content: NDArray[np.int32],
    *,
    groups: Sequence[tuple[int, str]] = (),
    given: Sequence[str] = (),
    folders: Sequence[str] = (),
    labelled: Flags | None = None,
) -> Split:
    """The split of a dataset: by its `held_out` column, else its split folders, else its content.

    `digests` (in order), `fingerprints` and `labelled` have a row for each distinct image. `names`,
    `content`, the column's cells `given`, and `folders` ("train", "held-out" or "") have one for
    each file. `groups` are (image, group name) memberships.
    """
    if given:
        return Split(as_given(list(given), content), "column", 0)
    count = len(digests)
    folders = folders or [""] * len(names)
    links = _find_links(fingerprints, names, content, groups, folders)
    alike = len(np.unique(np.concatenate([*links.copies, *links.neighbours, *links.chains])))
    inside = np.bincount(content, [folder == "held-out" for folder in folders]) > 0
    if not inside.any():
        return Split(_by_content(digests, links, np.ones(count, bool)), "content", alike)
    held_out = _with_their_like(inside, links)
    moved = int((held_out & ~inside).sum())
    if labelled is None or not labelled.any() or labelled[inside].any():
        return Split(held_out, "folders", alike, moved)
    # The held-out folders have no labels, so the rest must give something to score.
    held_out |= _by_content(digests, links, ~held_out)
    return Split(held_out, "folders and content", alike, moved)


def _find_links(
    fingerprints: Fingerprints | None,
    names: Sequence[str],
    content: NDArray[np.int32],
    groups: Sequence[tuple[int, str]],
    folders: Sequence[str],
) -> _Links:
    leaders: dict[str, int] = {}
    grouped = _as_pairs([(leaders.setdefault(group, image), image) for image, group in groups])
    if fingerprints is None:
        return _Links(grouped, grouped[:, :0], grouped[:, :0], [])
    count, stems = len(fingerprints), originals(names)
    by_name = [pair for rows in named_copies(names, stems, folders) for pair in pairwise(rows)]
    named = content[_as_pairs(by_name)].astype(np.int64)

    # One file stands for each picture. A group says more of its images than their order does.
    pictures = _components(count, named)
    rows = np.unique(pictures[content], return_index=True)[1]
    rows = rows[~np.isin(content[rows], grouped)].tolist()
    places = [names[row].rpartition("/")[0] for row in rows]
    videos = find_videos(fingerprints, content[rows].tolist(), places, [stems[row] for row in rows])

    first, second, distance, _ = near_pairs(fingerprints)
    pairs = np.stack([first, second])
    video_of, step = np.full(count, -1), np.zeros(count, np.float32)
    for number, (frames, steps) in enumerate(videos):
        video_of[frames], step[frames] = number, np.median(steps)
    of_frames = (video_of[pairs] >= 0).all(0)
    is_copy = ~of_frames | ((video_of[first] != video_of[second]) & (distance < step[first] / 8))
    sets = _components(count, pairs[:, is_copy])
    is_long = np.bincount(sets)[sets] > min(_MAX_WHOLE, max(count // 6, 4))
    chains = [video.frames for video in videos]
    chains += _in_order(pairs[:, is_copy & is_long[first]], sets)
    is_copy &= ~is_long[first]
    return _Links(grouped, np.hstack([named, pairs[:, is_copy]]), pairs[:, ~is_copy], chains)


def _with_their_like(inside: Flags, links: _Links) -> Flags:
    """The images of the held-out folders, with their groups, copies and nearest frames."""
    count = len(inside)
    sets = _components(count, np.hstack([links.groups, links.copies]))
    copies = np.isin(sets, sets[inside])
    beside = np.isin(sets, sets[links.neighbours[:, inside[links.neighbours].any(0)]]) | copies
    # Where frames were dealt to the folders at random, their neighbours are most of the rest.
    if 2 * (~beside).sum() >= (~copies).sum() > 0:
        return beside
    return inside.copy() if copies.all() else copies


def _by_content(digests: NDArray[np.uint8], links: _Links, among: Flags) -> Flags:
    """About a fifth of the images `among`. Those that go together follow their first."""
    count = len(digests)
    longest = min(_MAX_WHOLE, count // 20)
    whole = [np.stack([c[:-1], c[1:]]) for c in links.chains if len(c) <= longest]
    leaders = _components(count, np.hstack([links.groups, links.copies, *whole]))
    if len(np.unique(leaders[among])) < 2:
        leaders = _components(count, links.groups)
    # The last bytes: a group's first digest is not uniform in its leading ones.
    draws = np.ascontiguousarray(digests[:, -4:]).view(">u4")[:, 0] / 2**32
    is_cut = np.zeros(count, bool)
    for chain in (chain for chain in links.chains if len(chain) > longest):
        members = leaders[chain]
        # Longer videos give more stretches, and longer ones. Each stretch ends its period.
        periods = max(1, round(len(chain) ** 0.5 / 7))
        place = np.arange(len(chain))[::-1] * periods / len(chain) % 1
        draws[members[~is_cut[members]]] = place[~is_cut[members]]
        is_cut[members] = True
    draws = draws[leaders]
    # A handful of images or groups still leaves one on each side.
    low, high = draws[among].min(), draws[among].max()
    return ((draws < HELD_OUT_SHARE) | (draws == low)) & (draws < high) & among


def _as_pairs(pairs: list[tuple[int, int]]) -> Numbers:
    return np.array(pairs, np.int64).reshape(-1, 2).T


def _components(count: int, pairs: Numbers) -> Numbers:
    """For each image, the first of those that the pairs connect it to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
    numbers = connected_components(graph, directed=False)[1]
    return np.unique(numbers, return_index=True)[1][numbers]


def _in_order(pairs: Numbers, sets: Numbers) -> list[Numbers]:
    """The images of each connected set, in an order that keeps every pair close."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    if not pairs.size:
        return []
    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (len(sets), len(sets)))
    order = reverse_cuthill_mckee(graph.tocsr())
    order = order[np.isin(order, pairs)]
    order = order[np.argsort(sets[order], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(sets[order])) + 1)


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
