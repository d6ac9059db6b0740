"""Stand-ins for the Shadow sets (Zhu et al. 2023): one object on a floor, under a moving light."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull

from l3.scenes import solids
from l3.scenes.base import Levels
from l3.scenes.camera import Colour, Sensor
from l3.scenes.solids import Points
from l3.scenes.tracer import Light, Material, Tracer

SEGMENTS = {"object": 1, "shadow": 2, "floor": 3}
SIDE = 64
EYE, AIM = np.array([0.0, -5.6, 5.6]), np.array([0.0, -0.6, 0.2])

SHAPES = {
    "cone": solids.pyramid(24, 0.95, 1.0),
    "cube": solids.prism(4, 1.13, 0.8),
    "cylinder": solids.prism(24, 0.65, 1.0),
    "octahedron": np.vstack([solids.circle(4, 1.1, 0), [[0, 0, 1.1], [0, 0, -1.1]]]),
    "prism": solids.prism(6, 1.1, 0.5),
    "sphere": solids.sphere(),
    "tetrahedron": solids.pyramid(3, 1.25, 0.85),
}
COLOURS: dict[str, Colour] = {
    "red": (0.8, 0.08, 0.08),
    "orange": (0.85, 0.35, 0.06),
    "yellow": (0.8, 0.75, 0.08),
    "green": (0.08, 0.6, 0.1),
    "cyan": (0.08, 0.65, 0.7),
    "blue": (0.08, 0.12, 0.8),
    "purple": (0.45, 0.08, 0.7),
}
RADII = np.linspace(0.5, 0.8, 7)
LIGHT_ANGLES = np.radians(np.linspace(-80, 80, 20))
"""The light's angles around the object. All are behind it, so the camera sees the shadow."""
LIGHT_HUES = np.radians(np.arange(6) * 60 + 30)
FLOOR: Colour = (0.55, 0.5, 0.4)
"""The floor's colour under white light. Labels use it in every look."""

MATERIALS = {
    "original": (Material(), Material(), FLOOR),
    "metal": (
        Material(metallic=0.6, roughness=0.35),
        Material(metallic=0.75, roughness=0.6, brushed=0.3),
        (0.5, 0.56, 0.66),
    ),
}
"""For each look: the object's material, the floor's material and the floor's colour."""


class ShadowRenderer(ABC):
    SIZES: ClassVar[tuple[int, ...]] = (7, 7, 7, 20, 6)
    LOOKS: ClassVar[tuple[str, ...]] = tuple(MATERIALS)
    EDGES: ClassVar[tuple[tuple[str, str], ...]] = (
        ("shape", "shadow_area"),
        ("size", "shadow_area"),
        ("light_position", "shadow_area"),
        ("light_colour", "floor_colour"),
    )

    def __init__(self, look: str) -> None:
        self._object, floor, colour = MATERIALS[look]
        self._tracer = Tracer(SIDE, EYE, AIM, floor, colour)

    @abstractmethod
    def light(self, position: int, colour: Colour) -> Light: ...

    def labels(self, factors: Levels) -> dict[str, object]:
        shape, colour, size, position, hue = factors.tolist()
        light = self.light(position, _tint(hue))
        red, green, blue = np.multiply(light.colour, FLOOR)
        floor_hue = np.arctan2(3**0.5 * (green - blue), 2 * red - green - blue)
        return {
            "shape": list(SHAPES)[shape],
            "colour": list(COLOURS)[colour],
            "size": size,
            "light_position": position,
            "light_colour": hue,
            "shadow_area": round(_outline(_solid(shape, size), light).volume, 2),
            "floor_colour": round(np.degrees(floor_hue) % 360),
        }

    def render(
        self, factors: Levels, rng: np.random.Generator
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        shape, colour, size, position, hue = factors.tolist()
        solid, light = _solid(shape, size), self.light(position, _tint(hue))
        radiance, places, on_object = self._tracer.shoot(
            solids.hull(solid), self._object, list(COLOURS.values())[colour], light
        )
        edges = _outline(solid, light).equations
        shaded = (places[..., :2] @ edges[:, :2].T + edges[:, 2] <= 0).all(axis=-1)
        truth = np.select(
            [on_object, shaded], [SEGMENTS["object"], SEGMENTS["shadow"]], SEGMENTS["floor"]
        )
        return Sensor(noise=0.004).develop(radiance, rng), truth.astype(np.uint8)


class Sunlight(ShadowRenderer):
    def light(self, position: int, colour: Colour) -> Light:
        return Light(_on_arc(position, 1000), colour, distant=True)


class Pointlight(ShadowRenderer):
    EDGES = (*ShadowRenderer.EDGES, ("light_position", "brightest_point"))

    def light(self, position: int, colour: Colour) -> Light:
        return Light(_on_arc(position, 5.5), colour, distant=False)

    def labels(self, factors: Levels) -> dict[str, object]:
        # The floor gets the most light straight below the lamp.
        across = self.light(factors[3], (1, 1, 1)).position[0]
        return super().labels(factors) | {"brightest_point": round(across, 2)}


def _on_arc(position: int, distance: float) -> Points:
    """Return the light's position. It rises as it moves round, so that the shadow shortens."""
    angle = LIGHT_ANGLES[position]
    height = np.radians(np.interp(position, (0, len(LIGHT_ANGLES) - 1), (36, 52)))
    around = np.cos(height) * np.array([np.sin(angle), np.cos(angle)])
    return distance * np.array([*around, np.sin(height)])


def _tint(hue: int) -> Colour:
    red, green, blue = 0.7 + 0.3 * np.cos(LIGHT_HUES[hue] - np.arange(3) * 2 * np.pi / 3)
    return red, green, blue


def _solid(shape: int, size: int) -> Points:
    points = list(SHAPES.values())[shape] * RADII[size]
    return points - [0, 0, points[:, 2].min()]


def _outline(solid: Points, light: Light) -> ConvexHull:
    """Return the outline of a convex solid's shadow on the floor."""
    rays = solid - light.position
    return ConvexHull((solid - rays * solid[:, 2:] / rays[:, 2:])[:, :2])
