"""Lamps, surfaces and a camera, for scenes that are rasterised."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from l3.scenes.camera import Colour
from l3.scenes.raster import Raster
from l3.scenes.solids import Points

SAMPLES = 3
"""The samples per pixel along each axis. A pixel's label is the most common among them."""
SHININESS = 20
SHADOW_HEIGHT = 0.02


@dataclass(frozen=True)
class Surface:
    triangles: Points
    """(N, 3, 3) corners, anticlockwise from outside. Each triangle is flat."""
    label: int
    colour: Colour
    gloss: float = 0.0
    lit: bool = True
    grain: float = 0.0
    """The contrast of a mottled texture that is projected from above and repeats every `span`."""
    span: float = 1.0


def backdrop(triangles: Points, label: int, colour: Colour, grain: float, span: float) -> Surface:
    """Return a mottled surface with contrast `grain`, or a plain unlit one if that is 0."""
    return Surface(triangles, label, colour, lit=bool(grain), grain=grain, span=span)


@dataclass(frozen=True)
class Lighting:
    ambient: Colour
    lamps: Points
    """(L, 2, 3): each lamp's position and colour. The first casts shadows."""
    shadow: float
    """The share of the light that a shadow takes away."""


class Shot:
    """A camera's frame buffer. The stage is drawn once, and each scene is drawn on a copy."""

    def __init__(
        self, side: int, field_of_view: float, eye: Points, aim: Points, lighting: Lighting
    ) -> None:
        self._side, self._eye, self._lighting = side * SAMPLES, eye, lighting
        self._forward = _unit(aim - eye)
        right = _unit(np.cross(self._forward, (0, 0, 1)))
        focus = self._side / 2 / np.tan(np.radians(field_of_view) / 2)
        axes = focus * np.array([right, np.cross(self._forward, right), np.zeros(3)])
        middle = (self._side - 1) / 2
        self._projection = (axes + np.outer((middle, middle, 1), self._forward)).T
        self._nearness = np.zeros(self._side**2)
        self._colours = np.zeros((self._side**2, 3), np.float32)
        self._labels = np.zeros(self._side**2, np.uint8)

    def with_surfaces(self, surfaces: Sequence[Surface]) -> Self:
        shot = deepcopy(self)
        for surface in surfaces:
            shot._draw(surface)
        return shot

    def expose(
        self, objects: Sequence[Surface], floor: int
    ) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
        """Draw these objects and their shadows, and return each pixel's linear light and label.

        Shadows fall on the surface with the label `floor`, which must be at a height of 0.
        """
        shot = self.with_surfaces(objects)
        light = shot._pixels(shot._colours) ** 2.2
        if objects and self._lighting.shadow:
            lamp = self._lighting.lamps[0, 0]
            corners = np.concatenate([item.triangles for item in objects])
            flattened = corners - corners[..., 2:] * lamp / lamp[2] + (0, 0, SHADOW_HEIGHT)
            shaded, on_floor = np.zeros(self._side**2, bool), shot._labels == floor
            shaded[self._raster(flattened).samples] = True
            shade = gaussian_filter(self._pixels(shaded & on_floor), 1.3) * self._pixels(on_floor)
            light *= 1 - self._lighting.shadow * shade[..., None]
        shares = [self._pixels(shot._labels == label) for label in range(shot._labels.max() + 1)]
        return light, np.argmax(shares, axis=0).astype(np.uint8)

    def _raster(self, triangles: Points) -> Raster:
        return Raster((triangles - self._eye) @ self._projection, self._side)

    def _draw(self, surface: Surface) -> None:
        samples, triangles, weights = self._raster(surface.triangles).nearest(self._nearness)

        def blended(at_corners: Points) -> Points:
            return np.einsum("nc,ncv->nv", weights, at_corners.take(triangles, axis=0))

        colours = blended(self._shading(surface)) if surface.lit else np.array(surface.colour)
        if surface.grain:
            colours = colours * _mottle(blended(surface.triangles) / surface.span, surface.grain)
        self._colours[samples], self._labels[samples] = colours, surface.label

    def _shading(self, surface: Surface) -> Points:
        """Return the (N, 3, 3) colour at each corner, by the Blinn-Phong model."""
        a, b, c = surface.triangles.transpose(1, 0, 2)
        normals = _unit(np.cross(b - a, c - a))
        positions, colours = self._lighting.lamps.transpose(1, 0, 2)
        rays = _unit(positions - surface.triangles[:, :, None])
        diffuse = np.einsum("nclx,nx->ncl", rays, normals).clip(0)
        light = (self._lighting.ambient + diffuse @ colours) * surface.colour
        if surface.gloss:
            halfway = np.einsum("nclx,nx->ncl", _unit(rays - self._forward), normals).clip(0)
            light += surface.gloss * (halfway**SHININESS * (diffuse > 0)) @ colours
        return light.clip(0, 1)

    def _pixels(self, samples: NDArray[np.float32 | np.bool_]) -> NDArray[np.float32]:
        """Return the mean of each pixel's samples."""
        grid = samples.reshape(self._side, self._side, *samples.shape[1:]).astype(np.float32)
        rows = reduce(np.add, (grid[y::SAMPLES] for y in range(SAMPLES)))
        total = reduce(np.add, (rows[:, x::SAMPLES] for x in range(SAMPLES)))
        return np.divide(total, SAMPLES**2)


def _mottle(places: Points, grain: float) -> Points:
    """Return the (M, 1) brightness of a texture that repeats every unit along the floor."""
    noise = np.random.default_rng(0).normal(size=(128, 128))
    brightness = 0.85 + grain * (0.4 * noise + 6 * gaussian_filter(noise, 4, mode="wrap"))
    # The texture is slanted, so that walls get some too.
    x, y, z = places.T * len(noise)
    rows, columns = np.floor([y + z, x]).astype(int) % len(noise)
    return brightness.clip(0, 1)[rows, columns, None]


def _unit(vectors: Points) -> Points:
    return vectors / np.sqrt(np.einsum("...x,...x", vectors, vectors))[..., None]
