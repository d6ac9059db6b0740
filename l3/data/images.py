"""Decodes image files into pixels, and finds the images in a folder."""

import io
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from l3.core.pixels import OWN_PIXELS, PER_FILE, Pixels
from l3.data.depth import Extent, Values, as_bytes, extent_of
from l3.data.duplicates.fingerprints import Fingerprints, fingerprint
from l3.data.formats import arrays, planes
from l3.data.formats.files import FORMATS
from l3.data.formats.layout import Layout
from l3.errors import InvalidDataset, InvalidImage

register_heif_opener()

MAX_PIXELS = 80_000_000
MAX_IMAGE_BYTES = 512 * 2**20
_SPARE_PIXELS = 2.5
"""A reduced image keeps this many times its frame's pixels, so that reducing hardly shows."""
_SCANNED_SIDE = 160
"""A scan decodes at least this many pixels a side, which is plenty for a fingerprint."""
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Examined(NamedTuple):
    """What a scan learns from an image."""

    size: tuple[int, int]
    """The upright width and height."""
    fingerprint: Fingerprints
    extent: Extent | None
    """The range of the image's values if it has more than 8 bits, and otherwise None."""
    has_pages: bool
    is_animated: bool


def read_image(
    data: bytes, name: str, pixels: Pixels = OWN_PIXELS, least: int | None = None
) -> Image.Image:
    """Decode a file as an upright 8-bit RGB image, with a white background behind transparency.

    With `least`, the image is `reduced` to that size.
    """
    with _naming_faults(data, name):
        if least and (draft := _jpeg_draft(data, least)):
            return _as_rgb(draft[0], pixels)
        image = _as_rgb(_decoded(data, name, pixels)[0], pixels)
        return reduced(image, least) if least else image


def reduced(image: Image.Image, least: int) -> Image.Image:
    """Shrink an image by 4 or 8, if it has pixels to spare for a frame of `least` a side.

    JPEG can be decoded at those sizes directly. Other images go the same way, so that a picture
    gives the same result in any format.
    """
    factor = _reduction(image, least)
    return image.reduce(factor) if factor > 1 else image


def as_seen(image: Image.Image, pixels: Pixels = OWN_PIXELS) -> Image.Image:
    """Convert an image that the caller has opened in the same way as `read_image` would."""
    is_unread = isinstance(image, ImageFile.ImageFile) and image.tile and not image.tell()
    if is_unread and (file := getattr(image, "fp", None)) and _exceeds_pillow(image):
        file.seek(0)
        return read_image(file.read(), getattr(image, "filename", "") or "The image", pixels)
    return _as_rgb(_values_or_image(image, pixels), pixels)


def examine(data: bytes, name: str, pixels: Pixels = OWN_PIXELS) -> Examined:
    """Check an image file for a scan. It raises the same errors as `read_image`."""
    with _naming_faults(data, name):
        if draft := _jpeg_draft(data, _SCANNED_SIDE):
            return Examined(draft[1], fingerprint(draft[0]), None, False, False)
        image, frames = _decoded(data, name, pixels)
        has_pages = data.startswith(planes.TIFF_MAGIC) and frames != 1
        rest = has_pages, frames > 1 and not has_pages
        if isinstance(image, Image.Image):
            _as_rgb(image.crop((0, 0, 1, 1)), pixels)
            return Examined(image.size, fingerprint(image), None, *rest)
        grey = Image.fromarray(np.atleast_3d(image).mean(2, dtype=np.float32))
        extent = None if image.dtype in (np.uint8, np.bool_) else extent_of(image)
        return Examined(grey.size, fingerprint(grey), extent, *rest)


@contextmanager
def opened(data: bytes, name: str) -> Iterator[Image.Image]:
    """Open the upright first page in its own mode. Any failure becomes an `InvalidImage`."""
    with _naming_faults(data, name):
        yield _upright(_loaded(_header(data)))


@contextmanager
def _naming_faults(data: bytes, name: str) -> Iterator[None]:
    """Turn any decoding error into an `InvalidImage` that names the file."""
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InvalidImage(
            f"{name} has more than {MAX_PIXELS // 10**6} megapixels. Scale it down."
        ) from None
    except UnidentifiedImageError:
        problem = "is not an image that l3 reads, or is cut short" if data else "is empty"
        raise InvalidImage(
            f"{name} {problem}. Remove it, or save it as one of: {', '.join(FORMATS)}."
        ) from None
    except (InvalidDataset, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise many types
        raise InvalidImage(f"{name} is damaged: {error}. Replace or remove it.") from None


def read_file(path: Path, name: str) -> bytes:
    """Read an image file's bytes, within the size limit."""
    try:
        if path.stat().st_size > MAX_IMAGE_BYTES:
            raise InvalidImage(f"{name} is over {MAX_IMAGE_BYTES >> 20} MiB. Scale it down.")
        if not path.is_file():
            raise InvalidImage(f"{name} is not a regular file. Remove it.")
        return path.read_bytes()
    except OSError as error:
        raise InvalidImage(f"{name} cannot be read: {error.strerror}.") from None


def find_images(folder: Path) -> list[Path]:
    """List a folder's images by name as a scan would, without masks and system files."""
    return [folder / name for name in Layout(folder).images]


def _decoded(data: bytes, name: str, pixels: Pixels) -> tuple[Image.Image | Values, int]:
    """Return the upright image, as an array if it is deep, and a frame count.

    The count is 1 unless the file has further frames, pages or bands.
    """
    if data.startswith(arrays.MAGIC):
        return _from_array(data, name, pixels), 1
    is_tiff, is_per_file = data.startswith(planes.TIFF_MAGIC), pixels.range == PER_FILE
    try:
        image = _header(data)
    except UnidentifiedImageError:
        if not is_tiff:
            raise
        # Pillow has no mode for floats in colour, or for many bands.
        values, orientation = planes.tiff_values(data, name, pixels.pages, MAX_PIXELS)
        if isinstance(values, int):
            raise
        return _turned(values, orientation), int(values.ndim == 2 and not pixels.pages)
    frames = 2 if image.format != "MPO" and getattr(image, "is_animated", False) else 1
    if _exceeds_pillow(image) and not (is_per_file and pixels.pages == (1,)):
        if not is_tiff:
            return _turned(planes.colour_values(data, image), _orientation(image)), frames
        values, orientation = planes.tiff_values(data, name, pixels.pages, MAX_PIXELS)
        if not isinstance(values, int):
            return _turned(values, orientation), frames
        image.seek(values)
    return _values_or_image(_loaded(image), pixels), frames


def _reduction(image: Image.Image, least: int) -> int:
    # Halving would save little time, and would change ordinary photographs.
    room = min(min(image.size), math.sqrt(image.width * image.height / _SPARE_PIXELS)) / least
    return next((factor for factor in (8, 4) if factor <= room), 1)


def _jpeg_draft(data: bytes, least: int) -> tuple[Image.Image, tuple[int, int]] | None:
    """Decode a large JPEG as `reduced` would leave it, upright. Give its full size too."""
    if not data.startswith(b"\xff\xd8"):
        return None
    image = _header(data)
    (width, height), factor = image.size, _reduction(image, least)
    if factor == 1:
        return None
    image.draft(None, (width // factor, height // factor))
    is_turned = _orientation(image) in (5, 6, 7, 8)
    return _upright(_loaded(image)), (height, width) if is_turned else (width, height)


def _header(data: bytes) -> ImageFile.ImageFile:
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    return image


def _loaded(image: Image.Image) -> Image.Image:
    image.load()
    return image


def _exceeds_pillow(image: Image.Image) -> bool:
    """Whether the file has further pages or deep colour, which Pillow would drop."""
    has_pages = image.format == "TIFF" and getattr(image, "is_animated", False)
    return has_pages or planes.is_deep_colour(image)


def _values_or_image(image: Image.Image, pixels: Pixels) -> Image.Image | Values:
    """Return the upright image, as an array if it has more than 8 bits."""
    upright = _upright(image)
    if not (image.mode == "F" or image.mode.startswith("I")):
        return upright
    # Checkpoints of format 1 were trained on the values as Pillow reads them.
    values = np.asarray(upright)
    return values if pixels.range == PER_FILE else planes.as_tagged(values, image)


def _from_array(data: bytes, name: str, pixels: Pixels) -> Image.Image | Values:
    array = arrays.loaded(io.BytesIO(data), name)
    if not arrays.is_one_image(array, name):
        raise InvalidImage(
            f"{name} has the shape {array.shape}. Give it as a dataset, or save one image alone."
        )
    if array.size > 4 * MAX_PIXELS:
        raise Image.DecompressionBombError
    (values,) = arrays.images_in(array, name)
    if values.dtype in (np.uint8, np.bool_) or pixels.range == PER_FILE:
        return Image.fromarray(as_bytes(values, PER_FILE))
    return planes.without_alpha(values)


def _orientation(image: Image.Image) -> int:
    # ImageOps.exif_transpose also rewrites the EXIF block, and fails on many cameras' odd tags.
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):
        return 1  # The pixels are intact, and viewers show them unrotated.


def _upright(image: Image.Image) -> Image.Image:
    turn = _UPRIGHT.get(_orientation(image))
    return image if turn is None else image.transpose(turn)


def _turned(values: Values, orientation: int) -> Values:
    """Apply an EXIF orientation to an array, as `_upright` does to an image."""
    if orientation not in _UPRIGHT:
        return values
    values = values.swapaxes(0, 1) if orientation > 4 else values
    rows, columns = (-1 if orientation in own else 1 for own in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return values[::rows, ::columns]


def _as_rgb(image: Image.Image | Values, pixels: Pixels) -> Image.Image:
    if not isinstance(image, Image.Image):
        image = Image.fromarray(as_bytes(image, pixels.range))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    rgb = image.convert("RGB")
    rgb.info.clear()  # Nothing downstream must apply the orientation again.
    return rgb
