"""Chooses which images are held out: as the dataset says, or else by their content."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from l3.data.duplicates.copy_names import named_copies
from l3.data.duplicates.fingerprints import Fingerprints, Flags, Numbers
from l3.data.duplicates.near_duplicates import components, near_pairs
from l3.data.duplicates.videos import find_videos
from l3.errors import InvalidDataset

HELD_OUT_SHARE = 0.2
HELD_OUT = "held_out"
"""The column with which a dataset sets its own split."""
_ANSWERS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_MAX_COPIES = 100
_MAX_WHOLE = 32
"""A video with more frames than this is cut into segments. A shorter clip stays whole."""


class Split(NamedTuple):
    """Which images are held out, and how they were chosen."""

    held_out: Flags
    """A flag for each distinct image."""
    made_by: Literal["column", "folders", "folders and content", "content"]
    near_duplicates: int
    """How many distinct images are near-duplicates or video frames.

    It is 0 if a column gave the split.
    """
    moved: int = 0
    """How many images outside the held-out folders are held out for resembling one inside."""


class _Links(NamedTuple):
    """The links that keep images on one side of the split, as (2, N) arrays of pairs."""

    groups: Numbers
    copies: Numbers
    neighbours: Numbers
    """Frames that look nearly the same."""
    videos: list[Numbers]
    """Each video's frames, in order."""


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
    """Split a dataset by its `held_out` column, or else its folders, or else its content.

    `digests` (in order), `fingerprints` and `labelled` have a row for each distinct image. `names`,
    `content`, the column's cells `given`, and `folders` ("train", "held-out" or "") have one for
    each file. `groups` are (image, group name) memberships.
    """
    if given:
        return Split(as_given(list(given), content), "column", 0)
    count = len(digests)
    folders = folders or [""] * len(names)
    links = _find_links(fingerprints, names, content, groups, folders)
    alike = len(np.unique(np.concatenate([*links.copies, *links.videos])))
    inside = np.bincount(content, [folder == "held-out" for folder in folders]) > 0
    if not inside.any():
        return Split(_by_content(digests, links, np.ones(count, bool)), "content", alike)
    held_out = _with_similar_images(inside, links)
    moved = int((held_out & ~inside).sum())
    if labelled is None or not labelled.any() or labelled[inside].any():
        return Split(held_out, "folders", alike, moved)
    # The held-out folders have no labels, so the rest must give something to score.
    held_out = held_out | _by_content(digests, links, ~held_out)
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
    count = len(fingerprints)
    sets, stems = named_copies(names, folders)
    named = content[_as_pairs([pair for rows in sets for pair in pairwise(rows)])].astype(np.int64)
    # A group says which images show one scene, more reliably than their pixels do.
    is_grouped = np.isin(np.arange(count), grouped)

    # One file stands for each picture. The one with the shortest name is likely the original.
    rows = np.argsort([len(name) for name in names], kind="stable")
    rows = np.sort(rows[np.unique(components(count, named)[content[rows]], return_index=True)[1]])
    rows = rows[~is_grouped[content[rows]]]
    places = [names[row].rpartition("/")[0] for row in rows]
    images = content[rows].astype(np.int64)
    videos = find_videos(fingerprints, images, places, [stems[row] for row in rows])
    video_of, step = -1 - np.arange(count), np.full(count, np.inf, np.float32)
    for number, (frames, steps) in enumerate(videos):
        video_of[frames], step[frames] = number, np.median(steps)

    pairs, distance, is_copy, is_closest = near_pairs(
        fingerprints[: 0 if is_grouped.all() else count]
    )
    is_copy &= ~is_grouped[pairs].all(0)
    # A video that passes one place twice is still cut by time. Only true copies stay linked.
    has_frame = (video_of[pairs] >= 0).any(0)
    is_copy &= ~has_frame | (is_closest & (distance < step[pairs].max(0) / 4))
    is_copy &= video_of[pairs[0]] != video_of[pairs[1]]
    # A few chance matches must not chain many pictures, each with its named copies, into one.
    joined = components(count, np.hstack([named, pairs[:, is_copy]]))
    is_copy &= np.bincount(joined)[joined[pairs[0]]] <= _MAX_COPIES
    copies, neighbours = pairs[:, is_copy], pairs[:, has_frame]
    return _Links(grouped, np.hstack([named, copies]), neighbours, [v.frames for v in videos])


def _with_similar_images(inside: Flags, links: _Links) -> Flags:
    """Extend the held-out images to their groups, their copies and their nearest video frames."""
    sets = components(len(inside), np.hstack([links.groups, links.copies]))
    copies = np.isin(sets, sets[inside])
    if copies.all():
        return inside
    steps = _steps(links.videos)
    # Where frames were assigned to folders at random, their neighbours are most of the rest.
    for pairs in (np.hstack([steps, links.neighbours]), steps):
        beside = copies | np.isin(sets, sets[pairs[:, copies[pairs].any(0)]])
        if 2 * (~beside).sum() >= (~copies).sum():
            return beside
    return copies


def _steps(videos: list[Numbers]) -> Numbers:
    """Return the pairs of consecutive frames."""
    return np.hstack([_as_pairs([]), *(np.stack([frames[:-1], frames[1:]]) for frames in videos)])


def _by_content(digests: NDArray[np.uint8], links: _Links, among: Flags) -> Flags:
    """Hold out about a fifth of the images in `among`. Linked images follow the first of them."""
    count = len(digests)
    longest = min(_MAX_WHOLE, count // 20)
    clips = _steps([frames for frames in links.videos if len(frames) <= longest])
    leaders = components(count, np.hstack([links.groups, links.copies, clips]))
    if len(np.unique(leaders[among])) < 2:
        leaders = components(count, links.groups)
    # Use the last bytes, since the leading bytes of a group's lowest digest are not uniform.
    draws = np.ascontiguousarray(digests[:, -4:]).view(">u4")[:, 0] / 2**32
    is_cut = np.zeros(count, bool)
    for frames in (frames for frames in links.videos if len(frames) > longest):
        members = leaders[frames]
        # Longer videos give more and longer held-out segments. Each lies in the middle of its
        # period: a sweep of a pose or a dial would otherwise never be trained on near its end.
        periods = max(1, round(len(frames) ** 0.5 / 7))
        place = (np.arange(len(frames)) + 0.5) * periods / len(frames)
        place = (place + (1 + HELD_OUT_SHARE) / 2) % 1
        draws[members[~is_cut[members]]] = place[~is_cut[members]]
        is_cut[members] = True
    draws = draws[leaders]
    # A handful of images or groups still leaves one on each side.
    low, high = draws[among].min(), draws[among].max()
    return ((draws < HELD_OUT_SHARE) | (draws == low)) & (draws < high) & among


def _as_pairs(pairs: list[tuple[int, int]]) -> Numbers:
    return np.array(pairs, np.int64).reshape(-1, 2).T


def as_given(cells: list[str], content: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Read the `held_out` column for each distinct image.

    It is held out if any of its copies is.
    """
    for cell in sorted({cell.lower() for cell in cells} - {"", *_ANSWERS}):
        raise InvalidDataset(f"The column {HELD_OUT} holds {cell!r}. Give true or false.")
    return np.bincount(content, [_ANSWERS.get(cell.lower(), False) for cell in cells]) > 0
