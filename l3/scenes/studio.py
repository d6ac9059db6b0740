"""Panda3D's software renderer, which needs no screen and no GPU, behind NumPy arrays."""

import numpy as np
from numpy.typing import NDArray
from panda3d import core as panda
from scipy.ndimage import gaussian_filter

from l3.scenes.camera import Colour
from l3.scenes.solids import Points

SAMPLES = 3
"""Samples a pixel along each axis. A pixel's true label is the commonest among them."""

Triangles = NDArray[np.float64]
"""(N, 3, 3) corners, anticlockwise from outside."""


def mesh(triangles: Triangles, texture_span: float = 1.0) -> panda.NodePath:
    """A flat-shaded surface. A texture lies on it from above, repeating every `texture_span`."""
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    corners = triangles.reshape(-1, 3)
    slanted = (corners[:, :2] + corners[:, 2:] * (0, 1)) / texture_span  # Walls get some too.
    rows = np.hstack([corners, normals.repeat(3, axis=0), slanted]).astype(np.float32)
    data = panda.GeomVertexData("", panda.GeomVertexFormat.get_v3n3t2(), panda.Geom.UH_static)
    data.modify_array_handle(0).copy_data_from(rows.tobytes())
    faces = panda.GeomTriangles(panda.Geom.UH_static)
    faces.add_next_vertices(len(corners))
    geometry, node = panda.Geom(data), panda.GeomNode("")
    geometry.add_primitive(faces)
    node.add_geom(geometry)
    return panda.NodePath(node)


def paint(node: panda.NodePath, colour: Colour, gloss: float = 0.0) -> None:
    material = panda.Material()
    material.diffuse = material.ambient = (*colour, 1)
    material.specular, material.shininess = (gloss, gloss, gloss, 1), 20
    node.set_material(material, 1)


def texture(node: panda.NodePath, brightness: NDArray[np.float64]) -> None:
    """Darken a surface by a square map in [0, 1]."""
    image = panda.Texture()
    image.setup_2d_texture(*brightness.shape, panda.Texture.T_unsigned_byte, panda.Texture.F_rgb)
    image.set_ram_image((brightness * 255).astype(np.uint8).repeat(3).tobytes())
    node.set_texture(image)


def cover(node: panda.NodePath, colour: Colour, grain: float) -> None:
    """A mottled surface of this contrast, or with none, a flat and unlit one."""
    if grain:
        noise = np.random.default_rng(0).normal(size=(128, 128))
        mottle = 0.4 * noise + 6 * gaussian_filter(noise, 4, mode="wrap")
        paint(node, colour)
        texture(node, (0.85 + grain * mottle).clip(0, 1))
    else:
        node.set_light_off()
        node.set_color(*colour)


def label(node: panda.NodePath, value: int) -> None:
    """What `Studio.shoot` reports wherever this node is seen."""
    node.set_tag("label", str(value))


class Studio:
    """Shoots whatever hangs under `root`, once lit and once as labels."""

    LABEL_STEP = 16
    LIT = panda.BitMask32.bit(0)

    def __init__(self, side: int, field_of_view: float) -> None:
        self.root = panda.NodePath("root")
        self.root.set_attrib(panda.RescaleNormalAttrib.make(panda.RescaleNormalAttrib.M_normalize))
        self._side = side
        self._rig = self.root.attach_new_node("rig")
        selection = panda.GraphicsPipeSelection.get_global_ptr()
        self._pipe = selection.make_pipe("TinyOffscreenGraphicsPipe", "p3tinydisplay")
        self._engine = panda.GraphicsEngine(self._pipe)
        formats = panda.FrameBufferProperties()
        formats.rgb_color, formats.depth_bits = True, 16
        size = panda.WindowProperties(size=(2 * side, side))
        refuse_window = panda.GraphicsPipe.BF_refuse_window
        self._buffer = self._engine.make_output(self._pipe, "", 0, formats, size, refuse_window)
        self._buffer.set_clear_color((0, 0, 0, 1))
        self._buffer.set_clear_color_active(True)
        self._frame = panda.Texture()
        self._frame.set_auto_texture_scale(panda.ATS_none)
        self._buffer.add_render_texture(self._frame, panda.GraphicsOutput.RTM_copy_ram)

        lit, labels = (self._add_camera(field_of_view, half) for half in (0, 1))
        lit.camera_mask, labels.camera_mask = self.LIT, self.LIT << 1
        labels.tag_state_key = "label"
        for value in range(256 // self.LABEL_STEP):
            flat = panda.NodePath("")
            flat.set_color((value + 0.5) * self.LABEL_STEP / 256, 0, 0, 1, 9)
            flat.set_light_off(9)
            flat.set_material_off(9)
            flat.set_texture_off(9)
            labels.set_tag_state(str(value), flat.get_state())

    def add_lamp(self, position: Points | None, colour: Colour) -> None:
        """A point light, or with no position, light from all around."""
        light = panda.AmbientLight("") if position is None else panda.PointLight("")
        light.color = (*colour, 1)
        lamp = self.root.attach_new_node(light)
        if position is not None:
            lamp.set_pos(*position)
        self.root.set_light(lamp)

    def add_shadows(self, lamp: Points) -> panda.NodePath:
        """A node whose children lie flat on the floor, away from a lamp, and show as labels."""
        x, y = -lamp[:2] / lamp[2]
        shadows = self.root.attach_new_node("shadows")
        shadows.set_mat(panda.LMatrix4f(1, 0, 0, 0, 0, 1, 0, 0, x, y, 1e-3, 0, 0, 0, 0.02, 1))
        shadows.hide(self.LIT)
        return shadows

    def shoot(self, eye: Points, aim: Points) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
        """(side, side, 3) colours in [0, 1], and (side, side) labels."""
        self._rig.set_pos(*eye)
        self._rig.look_at(*aim)
        self._engine.render_frame()
        frame = np.frombuffer(self._frame.get_ram_image(), np.uint8)
        # Panda3D gives BGR, from the bottom up.
        frame = frame.reshape(self._side, 2 * self._side, -1)[::-1, :, 2::-1]
        lit, labels = np.hsplit(frame, 2)
        return np.divide(lit, 255, dtype=np.float32), labels[..., 0] // self.LABEL_STEP

    def expose(
        self, eye: Points, aim: Points, shadow: int, floor: int, darkness: float
    ) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
        """Each pixel's linear light and true label. `shadow`, the highest, is shaded floor."""
        colours, labels = self.shoot(eye, aim)
        shares = _average(np.eye(shadow + 1, dtype=np.float32)[labels])
        shares[..., floor] += shares[..., shadow]
        shade = gaussian_filter(shares[..., shadow], 1.3) * shares[..., floor]
        light = _average(colours) ** 2.2 * (1 - darkness * shade[..., None])
        return light, shares[..., :shadow].argmax(axis=2).astype(np.uint8)

    def _add_camera(self, field_of_view: float, half: int) -> panda.Camera:
        lens = panda.PerspectiveLens()
        lens.set_fov(field_of_view, field_of_view)
        lens.set_near_far(1, 20)
        camera = panda.Camera("", lens)
        region = self._buffer.make_display_region(half / 2, (half + 1) / 2, 0, 1)
        region.camera = self._rig.attach_new_node(camera)
        return camera


def _average(samples: NDArray[np.float32]) -> NDArray[np.float32]:
    pixels = sum(samples[y::SAMPLES, x::SAMPLES] for y, x in np.ndindex(SAMPLES, SAMPLES))
    return np.divide(pixels, SAMPLES**2)
