"""The one place where bytes become pixels, and where a folder's images are found."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, UnidentifiedImageError

from l3.data import arrays
from l3.data.files import FORMATS
from l3.data.layout import Layout
from l3.errors import InvalidDataset, InvalidImage

register_heif_opener()

MAX_PIXELS = 80_000_000
MAX_IMAGE_BYTES = 512 * 2**20
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_image(data: bytes, name: str) -> Image.Image:
    """The upright 8-bit RGB image. Transparency is laid over white."""
    with opened(data, name) as image:
        return _as_rgb(image)


def as_seen(image: Image.Image) -> Image.Image:
    """An image that the caller has opened, as `read_image` would give its file."""
    return _as_rgb(_upright(image))


def checked_size(data: bytes, name: str) -> tuple[int, int]:
    """The upright width and height. It fails as `read_image` does, in less memory."""
    with opened(data, name) as image:
        _as_rgb(image.crop((0, 0, 1, 1)))
        return image.size


@contextmanager
def opened(data: bytes, name: str) -> Iterator[Image.Image]:
    """The upright image in its own mode. Any failure is an `InvalidImage` that names the file."""
    try:
        image = _from_array(data, name) if data.startswith(arrays.MAGIC) else None
        image = image or Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.load()
        yield _upright(image)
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
    """The bytes of an image file."""
    try:
        if path.stat().st_size > MAX_IMAGE_BYTES:
            raise InvalidImage(f"{name} is over {MAX_IMAGE_BYTES >> 20} MiB. Scale it down.")
        if not path.is_file():
            raise InvalidImage(f"{name} is not a regular file. Remove it.")
        return path.read_bytes()
    except OSError as error:
        raise InvalidImage(f"{name} cannot be read: {error.strerror}.") from None


def find_images(folder: Path) -> list[Path]:
    """A folder's images in order of name, as a dataset has them: no masks and no junk."""
    return [folder / name for name in Layout(folder).images]


def _from_array(data: bytes, name: str) -> Image.Image:
    array = arrays.loaded(io.BytesIO(data), name)
    if not arrays.is_one_image(array, name):
        raise InvalidImage(
            f"{name} has the shape {array.shape}. Give it as a dataset, or one image."
        )
    return next(arrays.images_in(array, name))


def _upright(image: Image.Image) -> Image.Image:
    # ImageOps.exif_transpose also rewrites the EXIF block, and fails on many cameras' odd tags.
    try:
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, struct.error):
        turn = None  # the pixels are sound, and viewers show them unturned
    return image if turn is None else image.transpose(turn)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        low, high = float(values.min()), float(values.max())
        if low < -high / 10:
            raise ValueError(f"its values run from {low:g} to {high:g}, so black is not known")
        values *= 255 / (65535 if image.mode.startswith("I;16") else arrays.white_for(high))
        image = Image.fromarray(values.clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    rgb = image.convert("RGB")
    rgb.info.clear()  # so that nothing downstream applies the orientation again
    return rgb
