"""Up to ten solids on a floor, to be counted: a stand-in for TDW-VQA's counting scenes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from l3.scenes import solids, studio
from l3.scenes.arm import LOOKS as ARM_LOOKS
from l3.scenes.solids import Points

MAX_OBJECTS = 10
SIDE = 96
SHADOW = MAX_OBJECTS + 1
SHAPES = {
    "cube": solids.prism(4, 1.1, 0.78),
    "sphere": solids.sphere(),
    "cylinder": solids.prism(24, 0.68, 1.1),
    "cone": solids.pyramid(24, 1.0, 1.15),
}
COLOURS = {
    "red": (0.9, 0.15, 0.14),
    "green": (0.15, 0.75, 0.2),
    "blue": (0.15, 0.4, 0.88),
    "yellow": (0.88, 0.8, 0.15),
    "purple": (0.58, 0.22, 0.75),
    "white": (0.85, 0.85, 0.82),
}
RADII = {"small": 0.2, "large": 0.31}
EYE, AIM = np.array([0, -4.6, 4.2]), np.array([0, -0.1, 0.1])
REACH = (1.42, 1.75)
"""Of the floor that objects stand on, across and in depth."""
VARIETY = 0.45
"""A scene's attributes follow shares drawn with this concentration. At 1 or more, few scenes would
have many objects of one kind, and large answers would be rare."""
TRIES = 200


@dataclass(frozen=True)
class Thing:
    size: str
    colour: str
    shape: str
    place: tuple[float, float]
    turn: float

    @property
    def attributes(self) -> tuple[str, str, str]:
        return self.size, self.colour, self.shape


def draw_scene(rng: np.random.Generator) -> list[Thing]:
    """Crowded scenes are commoner, since only they can give large answers."""
    weights = np.arange(MAX_OBJECTS + 1) + 2.0
    count = rng.choice(len(weights), p=weights / weights.sum())
    attributes = [
        rng.choice(list(values), count, p=rng.dirichlet([VARIETY] * len(values))).tolist()
        for values in (RADII, COLOURS, SHAPES)
    ]
    radii = np.array([RADII[size] for size in attributes[0]])
    places = None
    while places is None:
        places = _places(radii, rng)
    return [
        Thing(size, colour, shape, (x, y), rng.uniform(0, 90))
        for size, colour, shape, (x, y) in zip(*attributes, places, strict=True)
    ]


def _places(radii: Points, rng: np.random.Generator) -> Points | None:
    """No two objects touch. One may hide part of another, but not all."""
    places = np.zeros((len(radii), 2))
    for index, radius in enumerate(radii):
        tried = rng.uniform(-1, 1, (TRIES, 2)) * REACH
        offsets, others = tried[:, None] - places[:index], radii[:index]
        apart = np.linalg.norm(offsets, axis=2) > 1.12 * (radius + others)
        # On the screen, depth is foreshortened, and a taller object's middle is higher.
        seen = np.hypot(offsets[..., 0], 0.66 * offsets[..., 1] + 0.75 * (radius - others))
        free = (apart & (seen > 1.2 * np.maximum(radius, others))).all(axis=1)
        if not free.any():
            return None
        places[index] = tried[free.argmax()]
    return places


class CountingRenderer:
    LOOKS = ("toy", "real")

    def __init__(self, look: str) -> None:
        self._look = ARM_LOOKS[look]
        self._studio = studio.Studio(SIDE * studio.SAMPLES, field_of_view=38)
        self._studio.add_lamp(None, self._look.ambient)
        # Twice as far as for the arm, since this stage is twice as large.
        lamps = [(2 * np.array(position), colour) for position, colour in self._look.lamps]
        for position, colour in lamps:
            self._studio.add_lamp(position, colour)
        floor = studio.mesh(solids.bowl([(r, 0) for r in np.linspace(0.01, 8, 17)]), 6)
        studio.cover(floor, self._look.floor, self._look.grain)
        studio.label(floor, 0)
        floor.reparent_to(self._studio.root)
        self._things = self._studio.root.attach_new_node("things")
        self._shadows = self._studio.add_shadows(lamps[0][0])
        self._meshes = {
            name: studio.mesh(solids.hull(points - [0, 0, points[:, 2].min()]))
            for name, points in SHAPES.items()
        }

    def render(
        self, things: list[Thing], rng: np.random.Generator
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """A (96, 96, 3) image, and its true mask: 0 for the floor, and a number for each object."""
        self._things.get_children().detach()
        self._shadows.get_children().detach()
        for number, thing in enumerate(things, 1):
            node = self._meshes[thing.shape].copy_to(self._things)
            node.set_pos_hpr_scale((*thing.place, 0), (thing.turn, 0, 0), (RADII[thing.size],) * 3)
            studio.paint(node, COLOURS[thing.colour], self._look.gloss)
            studio.label(node, number)
            studio.label(node.copy_to(self._shadows), SHADOW)
        light, truth = self._studio.expose(EYE, AIM, SHADOW, 0, self._look.shadow)
        return self._look.sensor.develop(light, rng), truth
