"""This builds an ONNX graph that resizes and crops images as a `Framing` says."""

from typing import TYPE_CHECKING

from l3.core.framing import Framing
from l3.nets.onnx.graphs import OPSET

if TYPE_CHECKING:
    from onnx import ModelProto


def framing_graph(framing: Framing) -> "ModelProto":
    """Resize as Pillow does: the width and then the height, rounded to 8 bits after each."""
    import onnx

    mode = {"bilinear": "linear", "bicubic": "cubic"}[framing.interpolation]
    how = f'mode = "{mode}", antialias = 1, exclude_outside = 1, cubic_coeff_a = -0.5'
    height, width = framing.size
    if isinstance(framing.resize, int):
        sizes = f"""
            sides = Shape <start = 1, end = 3> (images)
            shorter = ReduceMin (sides)
            wanted = Constant <value_int = {framing.resize}> ()
            scaled = Mul (sides, wanted)
            sizes = Div (scaled, shorter)"""
    else:
        sizes = "sizes = Constant <value_ints = [{}, {}]> ()".format(*framing.resized(1, 1))
    return onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : {OPSET}]>
        framing (uint8[batch, height, width, 3] images)
            => (uint8[batch, {height}, {width}, 3] frames)
        <float black = {{0}}, float white = {{255}}, float half = {{0.5001}}, float two = {{2}},
         int64[2] frame = {{{height}, {width}}}, int64[2] axes = {{2, 3}}>
        {{
            {sizes}
            tall, wide = Split <num_outputs = 2> (sizes)
            floats = Cast <to = 1> (images)
            planes = Transpose <perm = [0, 3, 1, 2]> (floats)
            kept = Shape <end = 3> (planes)
            first = Concat <axis = 0> (kept, wide)
            across = Resize <{how}> (planes, "", "", first)
            across_lifted = Add (across, half)
            across_whole = Floor (across_lifted)
            narrowed = Clip (across_whole, black, white)
            leading = Shape <end = 2> (planes)
            second = Concat <axis = 0> (leading, tall, wide)
            down = Resize <{how}> (narrowed, "", "", second)
            down_lifted = Add (down, half)
            down_whole = Floor (down_lifted)
            resized = Clip (down_whole, black, white)
            spare = Sub (sizes, frame)
            spare_floats = Cast <to = 1> (spare)
            margin = Div (spare_floats, two)
            rounded = {"Round" if framing.like == "pillow" else "Floor"} (margin)
            starts = Cast <to = 7> (rounded)
            ends = Add (starts, frame)
            cut = Slice (resized, starts, ends, axes)
            pixels = Transpose <perm = [0, 2, 3, 1]> (cut)
            frames = Cast <to = 2> (pixels)
        }}""")
