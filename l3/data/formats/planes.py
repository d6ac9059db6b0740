"""Reads what Pillow would lose: a TIFF's further pages and bands, and deep colour's low bits."""

import io
import logging
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageFile, TiffImagePlugin

from l3.data.depth import Values
from l3.errors import InvalidImage

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ORIENTATION = 274
_MIN_IS_WHITE = 0
_UNSIGNED = 1
_CODESTREAM = b"\xff\x4f\xff\x51"

# Pillow logs an error for each TIFF of many bands, which is then read here.
logging.getLogger(TiffImagePlugin.__name__).setLevel(logging.CRITICAL)


def is_deep_colour(image: Image.Image) -> bool:
    """Whether a file that Pillow has opened, and not loaded, has channels of more than 8 bits."""
    if len(image.getbands()) == 1:
        return False
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return bool(np.max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, 8)) > 8)
    assert isinstance(image, ImageFile.ImageFile)
    if image.format == "JPEG2000" and image.fp:
        image.fp.seek(0)
        # The codestream's header has the first channel's bits, less one, at this place.
        header = image.fp.read(2**16).partition(_CODESTREAM)[2]
        return len(header) > 38 and header[38] & 0x7F >= 8
    if image.format == "PPM":
        codec, _, _, args = image.tile[0]
        return codec == "ppm" and isinstance(args, tuple) and args[-1] > 255
    return image.format == "PNG" and ";16" in str(image.tile[0].args)


def colour_values(data: bytes, image: ImageFile.ImageFile) -> Values:
    """Decode a PNG, JPEG 2000 or PPM file for which `is_deep_colour` is true."""
    from imagecodecs import jpeg2k_decode, png_decode

    if image.format == "PPM":
        values = np.frombuffer(data, ">u2", 3 * image.width * image.height, image.tile[0].offset)
        return values.astype(np.uint16).reshape(image.height, image.width, 3)
    return without_alpha((png_decode if image.format == "PNG" else jpeg2k_decode)(data))


def as_tagged(values: Values, image: Image.Image) -> Values:
    """Correct the values that Pillow read from a deep grey TIFF.

    Pillow reads unsigned 32-bit values as signed, and inverts a min-is-white image only if it
    has at most 8 bits.
    """
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return values
    tags = image.tag_v2
    bits = int(np.max(tags.get(TiffImagePlugin.BITSPERSAMPLE, 8)))
    if bits == 32 and np.max(tags.get(TiffImagePlugin.SAMPLEFORMAT, _UNSIGNED)) == _UNSIGNED:
        values = values.astype(np.uint32)
    is_negative = tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == _MIN_IS_WHITE
    return _inverted(values, bits) if is_negative else values


def _inverted(values: Values, bits: int) -> Values:
    """Convert min-is-white values to min-is-black ones of the same type."""
    if values.dtype.kind == "f":
        return 1 - values
    return 2**bits - 1 - values if values.dtype.kind == "u" else ~values


def tiff_values(
    data: bytes, name: str, pages: Sequence[int] | None, most_pixels: int
) -> tuple[Values | int, int]:
    """Return a TIFF's values and its orientation.

    If Pillow can read the chosen page, that page's index from 0 takes the place of the values.
    """
    from tifffile import PHOTOMETRIC, TiffFile

    with TiffFile(io.BytesIO(data)) as file:
        first = file.pages.first
        orientation = int(first.tags.valueof(_ORIENTATION, 1))
        # A smaller page is a thumbnail, or a level of a pyramid.
        full = [page.aspage() for page in file.pages if page.size >= first.size]
        is_grey = first.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.PALETTE)
        # Shallow min-is-white pages are those of a fax or a scan, and never channels.
        is_grey |= first.photometric == PHOTOMETRIC.MINISWHITE and first.bitspersample > 8
        are_planes = is_grey and all(page.shape == first.shape for page in full)
        bands = first.samplesperpixel if are_planes else 1
        chosen = _chosen(name, len(full) * bands, pages, are_planes)
        if len(chosen) == bands == 1 and full[chosen[0]].bitspersample <= 8:
            return int(full[chosen[0]].index), orientation
        if max(full[at // bands].size for at in chosen) > 4 * most_pixels:
            raise Image.DecompressionBombError
        # A fourth band, such as near infrared, is not transparency unless the file says so.
        has_alpha = any(first.extrasamples)
        read = {}
        for number in {at // bands for at in chosen}:
            values, tags = full[number].asarray(), full[number].tags
            if tags.valueof(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == _MIN_IS_WHITE:
                values = _inverted(values, full[number].bitspersample)
            is_band_first = full[number].axes.startswith("S")
            read[number] = np.moveaxis(values, 0, -1) if is_band_first else np.atleast_3d(values)
    if not are_planes:
        return without_alpha(read[chosen[0]][..., : None if has_alpha else 3]), orientation
    planes = [read[at // bands][..., at % bands] for at in chosen]
    if len(planes) == 1:
        return planes[0], orientation
    return np.dstack([*planes, np.zeros_like(planes[0])][:3]), orientation


def without_alpha(values: Values) -> Values:
    """Drop the alpha channel.

    Fully transparent pixels get the brightest value, as if over white.
    """
    if values.ndim == 2 or values.shape[2] in (1, 3):
        return values[..., 0] if values.shape[2:] == (1,) else values
    colour = values[..., :3] if values.shape[2] > 3 else values[..., :1]
    return without_alpha(np.where(values[..., -1:] == 0, colour.max(), colour))


def _chosen(name: str, count: int, pages: Sequence[int] | None, are_planes: bool) -> list[int]:
    if count == 1:
        return [0]
    if pages is None and are_planes and count <= 3:
        return list(range(count))
    if pages is None or (len(pages) > 1 and not are_planes):
        more = ", or up to three as red, green and blue, such as --pages 1,2,3" * are_planes
        raise InvalidImage(
            f"{name} has {count} pages or bands, which may be channels, slices or frames. Say "
            f"which one to read, such as --pages 1{more}."
        )
    if max(pages) > count:
        raise InvalidImage(f"{name} has {count} pages or bands, and --pages names {max(pages)}.")
    return [page - 1 for page in pages]
