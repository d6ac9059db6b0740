"""Up to ten solids on a floor, to be counted: a stand-in for TDW-VQA's counting scenes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from l3.scenes import solids
from l3.scenes.arm import LOOKS as ARM_LOOKS
from l3.scenes.solids import Points
from l3.scenes.studio import Shot, Surface, backdrop

MAX_OBJECTS = 10
SIDE = 96
FIELD_OF_VIEW = 38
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
FLOOR_EXTENT = (1.42, 1.75)
"""Half the width and half the depth of the area where objects are placed."""
CONCENTRATION = 0.45
"""The Dirichlet concentration of each scene's mix of attributes. At 1 or more, few scenes would
have many objects of one kind, and large answers would be rare."""
TRIES = 200


@dataclass(frozen=True)
class SceneObject:
    size: str
    colour: str
    shape: str
    place: tuple[float, float]
    turn: float

    @property
    def attributes(self) -> tuple[str, str, str]:
        return self.size, self.colour, self.shape


def draw_scene(rng: np.random.Generator) -> list[SceneObject]:
    """Sample a scene's objects. Crowded scenes are favoured, as only they give large answers."""
    weights = np.arange(MAX_OBJECTS + 1) + 2.0
    count = rng.choice(len(weights), p=weights / weights.sum())
    attributes = [
        rng.choice(list(values), count, p=rng.dirichlet([CONCENTRATION] * len(values))).tolist()
        for values in (RADII, COLOURS, SHAPES)
    ]
    radii = np.array([RADII[size] for size in attributes[0]])
    places = None
    while places is None:
        places = _places(radii, rng)
    return [
        SceneObject(size, colour, shape, (x, y), rng.uniform(0, 90))
        for size, colour, shape, (x, y) in zip(*attributes, places, strict=True)
    ]


def _places(radii: Points, rng: np.random.Generator) -> Points | None:
    """Place objects so that none touch and none is fully hidden. Return None if that fails."""
    places = np.zeros((len(radii), 2))
    for index, radius in enumerate(radii):
        tried = rng.uniform(-1, 1, (TRIES, 2)) * FLOOR_EXTENT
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
        floor = solids.bowl([(r, 0) for r in np.linspace(1e-6, 8, 17)])
        shot = Shot(SIDE, FIELD_OF_VIEW, EYE, AIM, self._look.lighting(scale=2))
        self._stage = shot.with_surfaces(
            [backdrop(floor, 0, self._look.floor, self._look.grain, span=6)]
        )
        self._shapes = {
            name: solids.hull(points - [0, 0, points[:, 2].min()])
            for name, points in SHAPES.items()
        }

    def render(
        self, objects: list[SceneObject], rng: np.random.Generator
    ) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Return a (96, 96, 3) image and its mask, in which the floor is 0 and objects are 1 up."""
        surfaces = [self._surface(item, number) for number, item in enumerate(objects, 1)]
        light, truth = self._stage.expose(surfaces, floor=0)
        return self._look.sensor.develop(light, rng), truth

    def _surface(self, item: SceneObject, number: int) -> Surface:
        turn = Rotation.from_euler("z", item.turn, degrees=True).as_matrix().T
        triangles = self._shapes[item.shape] * RADII[item.size] @ turn + (*item.place, 0)
        return Surface(triangles, number, COLOURS[item.colour], self._look.gloss)
