"""A triangle rasteriser in NumPy. Rendering libraries link to X11 or OpenGL, which servers lack.

It works in homogeneous coordinates (Olano and Greer 1997), so a triangle that reaches behind the
camera needs no clipping.
"""

import numpy as np
from numpy.typing import NDArray

from l3.scenes.solids import Points

Indices = NDArray[np.intp]


class Raster:
    """The samples of a square picture that each triangle covers, if it faces the camera.

    Corners are (N, 3, 3), anticlockwise from outside. Each is (column, row, 1) times its depth,
    with rows counted from the top, and samples at whole columns and rows.
    """

    def __init__(self, corners: Points, side: int) -> None:
        self._side = side
        # Each edge is a line in the picture. Scaled, it gives the far corner's weight over depth.
        edges = np.cross(corners[:, [1, 2, 0]], corners[:, [2, 0, 1]])
        volumes = (edges[:, 0] * corners[:, 0]).sum(axis=1)
        facing = (volumes < 0) & (corners[..., 2] > 0).any(axis=1)
        self._edges = edges / np.where(facing, volumes, 1)[:, None, None]

        with np.errstate(divide="ignore", invalid="ignore"):
            heights = corners[..., 1] / corners[..., 2]
            in_front = (corners[..., 2] > 0).all(axis=1)
            top = np.where(in_front, heights.min(axis=1), 0)
            bottom = np.where(in_front, heights.max(axis=1), side)
            triangles, rows = _runs(top, np.where(facing, bottom, -1), side)
            across, down, constant = self._edges[triangles].T
            # Where a row meets each edge. A level edge gives an infinity, of the right sign.
            meets = -(down * rows + constant) / across
        opens = ~np.signbit(across)
        left = np.fmax.reduce(np.where(opens, meets, 0), initial=0)
        right = np.fmin.reduce(np.where(opens, side, meets), initial=side)
        spans, columns = _runs(left, right, side)
        self.triangles: Indices = triangles[spans]
        self.samples: Indices = rows[spans] * side + columns
        """With `triangles`, an entry for each sample that each triangle covers."""

    def nearest(self, nearness: NDArray[np.float64]) -> tuple[Indices, Indices, Points]:
        """Return the visible samples, the triangle at each, and its (M, 3) barycentric weights.

        `nearness` is the depth buffer: 1 / depth for each sample. It is updated in place.
        """
        rows, columns = np.divmod(self.samples, self._side)
        across, down, constant = self._edges.sum(axis=1).take(self.triangles, axis=0).T
        own = across * columns + down * rows + constant
        np.maximum.at(nearness, self.samples, own)
        seen = np.flatnonzero(own == nearness[self.samples])
        across, down, constant = self._edges.take(self.triangles[seen], axis=0).T
        weights = (across * columns[seen] + down * rows[seen] + constant) / own[seen]
        return self.samples[seen], self.triangles[seen], weights.T


def _runs(first: Points, last: Points, side: int) -> tuple[Indices, Indices]:
    """Return (interval index, integer) for each integer in each [first, last] and [0, side)."""
    # Rounding must not open a crack where two triangles meet.
    starts = np.ceil(first - 1e-6).clip(0, side).astype(np.intp)
    stops = (np.floor(last + 1e-6) + 1).clip(0, side).astype(np.intp)
    lengths = np.maximum(stops - starts, 0)
    owners = np.arange(len(lengths)).repeat(lengths)
    return owners, np.arange(len(owners)) + (starts + lengths - lengths.cumsum())[owners]
