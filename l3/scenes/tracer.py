"""Mitsuba's ray tracer, on the CPU, for one solid on a floor."""

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from l3.errors import L3Error
from l3.scenes.camera import Colour
from l3.scenes.solids import Points

try:
    import mitsuba as mi
except Exception:
    # Mitsuba hides why its own libraries did not load, and fails later on a missing name.
    try:
        ctypes.CDLL("libatomic.so.1")
    except OSError as error:
        raise L3Error(
            f"These scenes need the system library libatomic, which cannot be loaded: {error}. "
            "Install it, as with `apt install libatomic1`, or use the `arm` or `counting` scenes."
        ) from None
    raise

SAMPLES = 4
FLOOR_REACH = 12
SKY = 0.18
"""The ambient light, which casts no shadows."""
IRRADIANCE = 3.0
"""The irradiance at the origin, from either kind of light."""


@dataclass(frozen=True)
class Material:
    metallic: float = 0.0
    roughness: float = 0.9
    brushed: float = 0.0
    """The contrast of the streaks in its colour."""


@dataclass(frozen=True)
class Light:
    position: Points
    colour: Colour
    distant: bool


class Tracer:
    def __init__(
        self, side: int, eye: Points, aim: Points, floor: Material, colour: Colour
    ) -> None:
        mi.set_variant("scalar_rgb")
        self._sensor = mi.load_dict(
            {
                "type": "perspective",
                "fov": 36,
                "to_world": mi.ScalarTransform4f().look_at(eye, aim, [0, 0, 1]),
                "sampler": {"type": "stratified", "jitter": False},
                "film": {"type": "hdrfilm", "width": side, "height": side, "f": {"type": "box"}},
            }
        )
        streaks = gaussian_filter(np.random.default_rng(0).normal(size=(384, 384)), (0.7, 14))
        texture = colour * (1 + floor.brushed * streaks[..., None] / (3 * streaks.std()))
        painted = {"type": "bitmap", "bitmap": mi.Bitmap(texture.astype(np.float32)), "raw": True}
        self._floor = _bsdf(floor, painted)
        # One ray to the light gives its exact share, so few samples leave no grain.
        self._lit = mi.load_dict({"type": "direct", "emitter_samples": 1, "bsdf_samples": 0})
        self._seen = mi.load_dict({"type": "aov", "aovs": "colour:albedo,place:position"})

    def shoot(
        self, triangles: Points, material: Material, colour: Colour, light: Light
    ) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.bool_]]:
        """Return each pixel's linear radiance, its 3D point, and whether it shows the solid."""
        solid = mi.Mesh("solid", 3 * len(triangles), len(triangles))
        arrays = mi.traverse(solid)
        arrays["vertex_positions"] = triangles.astype(np.float32).ravel()
        arrays["faces"] = np.arange(3 * len(triangles), dtype=np.uint32)
        arrays.update()
        solid.set_bsdf(_bsdf(material, _rgb(colour)))
        floor = mi.ScalarTransform4f().scale(FLOOR_REACH)
        scene = mi.load_dict(
            {
                "type": "scene",
                "solid": solid,
                "floor": {"type": "rectangle", "to_world": floor, "bsdf": self._floor},
                "light": _emitter(light),
            },
            parallel=False,
        )
        lit = np.array(mi.render(scene, None, self._sensor, self._lit, spp=SAMPLES))
        seen = np.array(mi.render(scene, None, self._sensor, self._seen, spp=1))
        colours, places = seen[..., -6:-3], seen[..., -3:]
        return lit + SKY * colours, places, places[..., 2] > 1e-3


def _emitter(light: Light) -> dict[str, Any]:
    strength = IRRADIANCE * np.array(light.colour)
    if light.distant:
        direction = (-light.position).tolist()
        return {"type": "directional", "direction": direction, "irradiance": _rgb(strength)}
    intensity = _rgb(strength * (light.position @ light.position))
    return {"type": "point", "position": light.position.tolist(), "intensity": intensity}


def _bsdf(material: Material, colour: dict[str, Any]) -> Any:
    if not material.metallic:
        return mi.load_dict({"type": "diffuse", "reflectance": colour})
    finish = {"metallic": material.metallic, "roughness": material.roughness}
    return mi.load_dict({"type": "principled", "base_color": colour, **finish})


def _rgb(colour: Colour | Points) -> dict[str, Any]:
    return {"type": "rgb", "value": [float(part) for part in colour]}
