"""A camera sensor model: vignetting, blur, colour errors, gamma and noise."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Sensor:
    gains: Colour = (1.0, 1.0, 1.0)
    crosstalk: float = 0.0
    """How much the colour channels leak into each other, which washes colours out."""
    gamma: float = 2.2
    blur: float = 0.0
    vignette: float = 0.0
    flicker: float = 0.0
    """How much exposure and white balance vary from frame to frame."""
    noise: float = 0.0

    def develop(self, light: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.uint8]:
        """Convert linear (H, W, 3) radiance to an 8-bit image."""
        y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in light.shape[:2]), indexing="ij")
        linear = light * (1 - self.vignette * (x**2 + y**2) / 2)[..., None]
        linear = gaussian_filter(linear, (self.blur, self.blur, 0))
        linear += self.crosstalk * (linear.mean(axis=2, keepdims=True) - linear)
        linear *= self.gains * np.exp(self.flicker * (rng.normal() + rng.normal(size=3) / 2))
        signal = linear.clip(0, 1) ** (1 / self.gamma)
        signal += self.noise * (0.5 + signal) * rng.normal(size=signal.shape)
        return (signal.clip(0, 1) * 255).round().astype(np.uint8)
