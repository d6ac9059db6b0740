"""Unpacks arrays as image files, keeping their numbers until the dataset's range is known."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from l3.core.pixels import PER_FILE, PixelRange
from l3.data.depth import Extent, Values, as_bytes, extent_of, range_of, usual_white
from l3.data.formats import arrays
from l3.data.images import MAX_PIXELS
from l3.errors import InvalidImage


class DeepArrays:
    """Tracks the deep arrays of one dataset while it is unpacked, to choose one range for all."""

    def __init__(self) -> None:
        self._files: list[Path] = []
        self._extents: list[Extent | None] = []
        self._brightest, self._has_16_bits = 0.0, False
        self._normalised: str | None = None

    def encoded(self, array: arrays.Array, name: str) -> Iterator[bytes]:
        """Yield a file for each image: a PNG for 8-bit values, and otherwise an .npy."""
        if (array if arrays.is_one_image(array, name) else array[:1]).size > 4 * MAX_PIXELS:
            raise InvalidImage(f"{name} has images of over {MAX_PIXELS // 10**6} megapixels.")
        for values in arrays.images_in(array, name):
            if values.dtype in (np.uint8, np.bool_):
                yield _as_png(values, None)
                continue
            self._extents.append(extent_of(values))
            self._brightest = max(self._brightest, float(np.nan_to_num(values, posinf=0).max()))
            self._has_16_bits |= values.dtype == np.uint16
            # Each channel of a normalised colour image has a black of its own.
            if values.dtype.kind == "f" and values.ndim == 3 and values.min() < 0:
                self._normalised = self._normalised or name
            np.save(buffer := io.BytesIO(), values, allow_pickle=False)
            yield buffer.getvalue()

    def note(self, path: Path, content: bytes) -> None:
        if content.startswith(arrays.MAGIC):
            self._files.append(path)

    def settle(self, given: PixelRange) -> PixelRange:
        """Convert the files to PNG if their range is a standard one.

        Return the range to scan with.
        """
        if not (self._files and (own := range_of(self._extents))):
            return given
        if self._normalised and own[0] < 0 and not isinstance(given, tuple):
            raise InvalidImage(
                f"{self._normalised} has negative colours, so black and white cannot be told. Undo "
                "its normalisation, or give them, as in --pixel-range=-1,1."
            )
        usual = (0.0, 65535.0 if self._has_16_bits else float(usual_white(self._brightest)))
        is_usual = own[0] == 0 and abs(own[1] / usual[1] - 1) < 0.15
        if given != PER_FILE and not (given == usual if given else is_usual):
            return given
        # A checkpoint knows the images that it was trained on by the bytes of these files.
        for path in self._files:
            path.write_bytes(_as_png(np.load(path), usual))
        return given or usual


def _as_png(values: Values, pixel_range: PixelRange) -> bytes:
    image = Image.fromarray(as_bytes(values, pixel_range))
    image.save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return buffer.getvalue()
