"""A stand-in for MPI3D (Gondal et al. 2019): a robot arm that holds a small object on a stage."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from l3.scenes import solids
from l3.scenes.base import Levels
from l3.scenes.camera import Colour, Sensor
from l3.scenes.studio import Lighting, Shot, Surface, backdrop

FACTORS = {
    "colour": 6,
    "shape": 6,
    "size": 2,
    "camera_height": 3,
    "background": 3,
    "horizontal": 40,
    "vertical": 40,
}
SEGMENTS = {"object": 1, "arm": 2, "ring": 3, "floor": 4}
"""The labels in a ground-truth mask. Everything beyond the stage is 0."""

SIDE = 64
FIELD_OF_VIEW = 44

COLOURS: list[Colour] = [
    (0.85, 0.85, 0.82),  # white
    (0.15, 0.75, 0.2),  # green
    (0.9, 0.15, 0.14),  # red
    (0.15, 0.4, 0.88),  # blue
    (0.54, 0.34, 0.2),  # brown
    (0.54, 0.56, 0.2),  # olive
]
RING_COLOURS: list[Colour] = [(0.45, 0.34, 0.64), (0.3, 0.47, 0.43), (0.5, 0.35, 0.36)]
SHAPES = [
    solids.pyramid(24, 0.95, 1.0),  # cone
    solids.prism(4, 1.13, 0.8),  # cube
    solids.prism(24, 0.65, 1.0),  # cylinder
    solids.prism(6, 1.1, 0.5),  # hexagonal prism
    solids.pyramid(4, 1.4, 0.8),
    solids.sphere(),
]
RADII = (0.125, 0.195)
ELEVATIONS = (22.0, 34.0, 46.0)
SHOULDER = np.array([0.0, 0.0, 0.62])
REACH = 0.8
STAGE_RADIUS = 2.1


@dataclass(frozen=True)
class Appearance:
    """The colours, lights and camera of one look, which is one visual domain."""

    floor: Colour
    wall: Colour
    arm: Colour
    ambient: Colour
    lamps: tuple[tuple[Colour, Colour], ...]
    """Each lamp's position and colour. The first casts the shadow."""
    sensor: Sensor
    grain: float = 0.0
    """The contrast of the stage's texture. At 0, the floor and wall are one unlit backdrop."""
    gloss: float = 0.0
    shadow: float = 0.0

    def lighting(self, scale: float = 1.0) -> Lighting:
        """Return the lighting for a stage that is `scale` times the size of the arm's."""
        return Lighting(self.ambient, np.array(self.lamps) * [[scale], [1.0]], self.shadow)


LOOKS = {
    "toy": Appearance(
        floor=(0.21, 0.21, 0.21),
        wall=(0.21, 0.21, 0.21),
        arm=(0.66, 0.66, 0.66),
        ambient=(0.4, 0.4, 0.4),
        lamps=(((2, -12, 12), (0.65, 0.65, 0.65)),),
        sensor=Sensor(),
    ),
    "realistic": Appearance(
        floor=(0.28, 0.31, 0.27),
        wall=(0.15, 0.165, 0.15),
        arm=(0.13, 0.14, 0.13),
        ambient=(0.36, 0.37, 0.36),
        lamps=(((-1.2, -1.5, 4.5), (0.5, 0.5, 0.48)), ((1.5, -4.5, 2.5), (0.3, 0.3, 0.31))),
        sensor=Sensor(crosstalk=0.14, blur=0.3, noise=0.008),
        grain=0.06,
        gloss=0.1,
        shadow=0.45,
    ),
    "real": Appearance(
        floor=(0.37, 0.38, 0.38),
        wall=(0.19, 0.22, 0.2),
        arm=(0.11, 0.12, 0.11),
        ambient=(0.3, 0.32, 0.3),
        lamps=(((1.0, -1.6, 2.4), (0.45, 0.45, 0.43)), ((-2.5, -4.0, 1.8), (0.3, 0.32, 0.33))),
        sensor=Sensor(
            gains=(0.85, 1.08, 0.95),
            crosstalk=0.06,
            gamma=1.9,
            blur=0.45,
            vignette=0.55,
            flicker=0.05,
            noise=0.016,
        ),
        grain=0.1,
        gloss=0.3,
        shadow=0.35,
    ),
}


class ArmRenderer:
    SIZES = tuple(FACTORS.values())
    LOOKS = tuple(LOOKS)
    EDGES = ()

    def __init__(self, look: str) -> None:
        self._look = LOOKS[look]
        self._stage = functools.cache(self._shoot_stage)
        foot, post = solids.prism(16, 0.17, 0.04), solids.prism(12, 0.085, SHOULDER[2] / 2)
        parts = foot, post + SHOULDER / 2, solids.prism(12, 0.1, 0.06) + SHOULDER
        self._stand = np.concatenate([solids.hull(points) for points in parts])
        self._rod = solids.hull(solids.prism(6, 0.024, REACH / 2) + np.array([0, 0, REACH / 2]))
        self._shapes = [solids.hull(points) for points in SHAPES]

    def labels(self, factors: Levels) -> dict[str, object]:
        return dict(zip(FACTORS, factors.tolist(), strict=True))

    def render(
        self, factors: Levels, rng: np.random.Generator
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Return a (64, 64, 3) image and its (64, 64) ground-truth mask."""
        colour, shape, size, height, background, horizontal, vertical = factors
        swing = np.interp(horizontal, (0, 39), (-80, 80))
        lift = np.interp(vertical, (0, 39), (5, 70))
        pose = Rotation.from_euler("xy", (lift, swing), degrees=True).as_matrix().T
        arm = np.concatenate([self._stand, self._rod @ pose + SHOULDER])
        held = (self._shapes[shape] * RADII[size] + (0, 0, REACH)) @ pose + SHOULDER
        objects = [
            Surface(arm, SEGMENTS["arm"], self._look.arm, self._look.gloss),
            Surface(held, SEGMENTS["object"], COLOURS[colour], self._look.gloss),
        ]
        light, truth = self._stage(height, background).expose(objects, SEGMENTS["floor"])
        return self._look.sensor.develop(light, rng), truth

    def _shoot_stage(self, height: int, background: int) -> Shot:
        look, rim = self._look, STAGE_RADIUS - 0.17
        floor = solids.bowl([(r, 0) for r in np.linspace(0.01, rim, 7)])
        wall = solids.bowl([(0.01, -3), (4, -3), (4, -1), (4, 0.5), (4, 4)])
        ring = solids.bowl([(rim, 0), (STAGE_RADIUS, 0.17)])
        aim, angle = np.array([0, 0, 0.5]), np.radians(ELEVATIONS[height])
        eye = aim + 3.3 * np.array([0, -np.cos(angle), np.sin(angle)])
        return Shot(SIDE, FIELD_OF_VIEW, eye, aim, look.lighting()).with_surfaces(
            [
                backdrop(floor, SEGMENTS["floor"], look.floor, look.grain, span=4),
                Surface(ring, SEGMENTS["ring"], RING_COLOURS[background]),
                backdrop(wall, 0, look.wall, look.grain, span=8),
            ]
        )
