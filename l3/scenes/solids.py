"""Simple geometry: convex solids, given by their vertices, and surfaces of revolution."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull

Points = NDArray[np.float64]


def circle(sides: int, radius: float, z: float) -> Points:
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    return np.stack([radius * np.cos(angles), radius * np.sin(angles), np.full(sides, z)], axis=1)


def prism(sides: int, radius: float, half_height: float) -> Points:
    return np.vstack([circle(sides, radius, -half_height), circle(sides, radius, half_height)])


def pyramid(sides: int, radius: float, half_height: float) -> Points:
    return np.vstack([circle(sides, radius, -0.7 * half_height), [0, 0, 1.3 * half_height]])


def sphere() -> Points:
    latitudes = np.linspace(-1.45, 1.45, 11)
    return np.vstack([circle(20, np.cos(angle), np.sin(angle)) for angle in latitudes])


def hull(points: Points) -> Points:
    """Return the convex hull as (N, 3, 3) triangles whose normals point outwards."""
    convex = ConvexHull(points)
    triangles = points[convex.simplices]
    a, b, c = triangles.transpose(1, 0, 2)
    inwards = (np.cross(b - a, c - a) * convex.equations[:, :3]).sum(axis=1) < 0
    return np.where(inwards[:, None, None], triangles[:, ::-1], triangles)


def bowl(profile: Sequence[tuple[float, float]]) -> Points:
    """Revolve a (radius, height) profile about the z axis into (N, 3, 3) inward triangles."""
    rings = np.stack([circle(48, radius, z) for radius, z in profile])
    turned = np.roll(rings, -1, axis=1)
    halves = (rings[:-1], rings[1:], turned[:-1]), (turned[:-1], rings[1:], turned[1:])
    return np.concatenate([np.stack(half, axis=2).reshape(-1, 3, 3) for half in halves])
