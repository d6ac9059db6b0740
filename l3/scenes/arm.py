"""A stand-in for MPI3D (Gondal et al. 2019): a robot arm that holds a small object on a stage."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from l3.scenes import solids, studio
from l3.scenes.base import Levels
from l3.scenes.camera import Colour, Sensor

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
"""The labels in a true mask. What lies beyond the stage is 0."""

SIDE = 64
SHADOW = 5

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
class Look:
    floor: Colour
    wall: Colour
    arm: Colour
    ambient: Colour
    lamps: tuple[tuple[Colour, Colour], ...]
    """Each lamp's position and colour. The first casts the shadow."""
    sensor: Sensor
    grain: float = 0.0
    """Contrast of the stage's texture. With none, floor and wall are one unlit backdrop."""
    gloss: float = 0.0
    shadow: float = 0.0


LOOKS = {
    "toy": Look(
        floor=(0.21, 0.21, 0.21),
        wall=(0.21, 0.21, 0.21),
        arm=(0.66, 0.66, 0.66),
        ambient=(0.4, 0.4, 0.4),
        lamps=(((2, -12, 12), (0.65, 0.65, 0.65)),),
        sensor=Sensor(),
    ),
    "realistic": Look(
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
    "real": Look(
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
        self._studio = studio.Studio(SIDE * studio.SAMPLES, field_of_view=44)
        self._studio.add_lamp(None, self._look.ambient)
        for position, colour in self._look.lamps:
            self._studio.add_lamp(np.array(position), colour)
        self._build_stage()
        self._build_robot()

    def labels(self, factors: Levels) -> dict[str, object]:
        return dict(zip(FACTORS, factors.tolist(), strict=True))

    def render(
        self, factors: Levels, rng: np.random.Generator
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """A (64, 64, 3) image and its (64, 64) true mask."""
        colour, shape, size, height, background, horizontal, vertical = factors
        swing = np.interp(horizontal, (0, 39), (-80, 80))
        lift = np.interp(vertical, (0, 39), (5, 70))
        pose = Rotation.from_euler("xy", (lift, swing), degrees=True)
        self._forearm.set_quat(tuple(np.roll(pose.as_quat(), 1)))
        self._hand.get_children().detach()
        self._shapes[shape].reparent_to(self._hand)
        self._hand.set_scale(RADII[size])
        studio.paint(self._hand, COLOURS[colour], self._look.gloss)
        studio.paint(self._ring, RING_COLOURS[background])
        self._cast_shadow()

        aim, angle = np.array([0, 0, 0.5]), np.radians(ELEVATIONS[height])
        eye = aim + 3.3 * np.array([0, -np.cos(angle), np.sin(angle)])
        light, truth = self._studio.expose(eye, aim, SHADOW, SEGMENTS["floor"], self._look.shadow)
        return self._look.sensor.develop(light, rng), truth

    def _cast_shadow(self) -> None:
        self._shadow.get_children().detach()
        outline = self._robot.copy_to(self._shadow)
        for part in [outline, *outline.find_all_matches("**/=label")]:
            studio.label(part, SHADOW)

    def _build_stage(self) -> None:
        root, look = self._studio.root, self._look
        rim = STAGE_RADIUS - 0.17
        floor = studio.mesh(solids.bowl([(r, 0) for r in np.linspace(0.01, rim, 7)]), 4)
        wall = studio.mesh(solids.bowl([(0.01, -3), (4, -3), (4, -1), (4, 0.5), (4, 4)]), 8)
        self._ring = studio.mesh(solids.bowl([(rim, 0), (STAGE_RADIUS, 0.17)]))
        studio.cover(floor, look.floor, look.grain)
        studio.cover(wall, look.wall, look.grain)
        for surface, value in (
            (floor, SEGMENTS["floor"]),
            (wall, 0),
            (self._ring, SEGMENTS["ring"]),
        ):
            surface.reparent_to(root)
            studio.label(surface, value)

    def _build_robot(self) -> None:
        self._robot = self._studio.root.attach_new_node("robot")
        studio.paint(self._robot, self._look.arm, self._look.gloss)
        studio.label(self._robot, SEGMENTS["arm"])
        foot, post = solids.prism(16, 0.17, 0.04), solids.prism(12, 0.085, SHOULDER[2] / 2)
        for points in (foot, post + SHOULDER / 2, solids.prism(12, 0.1, 0.06) + SHOULDER):
            studio.mesh(solids.hull(points)).reparent_to(self._robot)
        self._forearm = self._robot.attach_new_node("forearm")
        self._forearm.set_pos(*SHOULDER)
        rod = solids.prism(6, 0.024, REACH / 2) + np.array([0, 0, REACH / 2])
        studio.mesh(solids.hull(rod)).reparent_to(self._forearm)
        self._hand = self._forearm.attach_new_node("hand")
        self._hand.set_z(REACH)
        studio.label(self._hand, SEGMENTS["object"])
        self._shapes = [studio.mesh(solids.hull(points)) for points in SHAPES]
        self._shadow = self._studio.add_shadows(np.array(self._look.lamps[0][0]))
