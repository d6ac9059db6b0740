"""The one place where bytes become pixels, and where a folder's images are found."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from l3.errors import InvalidDataset, InvalidImage

MAX_PIXELS = 80_000_000
MAX_IMAGE_BYTES = 512 * 2**20
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")
# HEIC cannot be read. It is listed so that a phone's photographs are refused, not passed over.
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"}
    | {".ppm", ".pgm", ".avif", ".heic", ".heif"}
)
TRUE_MASKS = "true-masks"
_JUNK = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})


def read_image(data: bytes, name: str) -> Image.Image:
    """The upright 8-bit RGB image. Transparency is laid over white."""
    with opened(data, name) as image:
        return _as_rgb(image)


@contextmanager
def opened(data: bytes, name: str) -> Iterator[Image.Image]:
    """The upright image in its own mode. Any failure is an `InvalidImage` that names the file."""
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InvalidImage(
            f"{name} has more than {MAX_PIXELS // 10**6} megapixels. Scale it down."
        ) from None
    except UnidentifiedImageError:
        problem = "is not an image that l3 reads" if data else "is empty"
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
    """Every image file under a folder, sorted by name."""
    return [folder / name for name in list_files(folder) if is_image(name)]


def is_image(name: str) -> bool:
    return name[name.rfind(".") :].lower() in SUFFIXES


def is_junk(name: str) -> bool:
    """Whether a file or folder of this name is an operating system's or an editor's own."""
    return name.startswith((".", "~$")) or name.lower() in _JUNK


def list_files(folder: Path) -> list[str]:
    """Sorted relative names with `/`, without junk and `true-masks/`. Links are followed."""

    def walk(path: PurePath, prefix: str, above: frozenset[str]) -> Iterator[str]:
        real = os.path.realpath(path)
        if real in above:
            return
        with os.scandir(path) as entries:
            found = [(entry.name, entry.is_dir()) for entry in entries if not is_junk(entry.name)]
        for name, is_folder in found:
            if not is_folder:
                yield prefix + name
            elif name.lower() != TRUE_MASKS:
                yield from walk(path / name, f"{prefix}{name}/", above | {real})

    try:
        return sorted(walk(folder, "", frozenset()))
    except OSError as error:
        raise InvalidDataset(
            f"{error.filename} cannot be read as a folder: {error.strerror}."
        ) from None


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        # Wider types have no fixed white: it is the smallest usual one that holds every value.
        whites = (65535,) if image.mode != "F" else (1, 255, 65535)
        top = float(values.max())
        values *= 255 / next((white for white in whites if top <= white), top)
        image = Image.fromarray(values.clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
