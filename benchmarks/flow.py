"""Makes a target for Flow: its test images that are not also in training, in another style.

python -m benchmarks.flow FLOW OUT

FLOW holds train/ and test/.
"""

from pathlib import Path

import numpy as np
import typer
from PIL import Image
from scipy.ndimage import gaussian_filter

from l3.data.images import read_image
from l3.scenes.camera import Sensor

PAPER, INK, WATER, BALL = (1, 1, 1), (0, 0, 0), (0.53, 0.81, 0.98), (0.7, 0.13, 0.13)
RESTYLED = {
    PAPER: (0.2, 0.22, 0.3),
    INK: (0.9, 0.88, 0.8),
    WATER: (0.2, 0.65, 0.35),
    BALL: (0.95, 0.75, 0.15),
}
"""Chalk on a slate. Four colours fix an affine map, which keeps the edges smooth."""
CAMERA = Sensor(blur=0.5, vignette=0.4, flicker=0.05, noise=0.02)


def main(flow: Path, out: Path) -> None:
    trained = {file.name for file in (flow / "train").iterdir()}
    recolour = np.linalg.solve(np.c_[list(RESTYLED), np.ones(4)], list(RESTYLED.values()))
    rng = np.random.default_rng(0)
    out.mkdir(parents=True)
    for file in sorted((flow / "test").iterdir()):
        if file.name not in trained:
            pixels = np.asarray(read_image(file.read_bytes(), file.name)) / 255
            grain = 1 + 0.6 * gaussian_filter(rng.normal(size=pixels.shape[:2]), 2)
            colours = (pixels @ recolour[:3] + recolour[3]) * grain[..., None]
            Image.fromarray(CAMERA.develop(colours.clip(0, 1) ** 2.2, rng)).save(out / file.name)


if __name__ == "__main__":
    typer.run(main)
