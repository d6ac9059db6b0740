"""What Pillow would lose: a TIFF's further pages and bands, and the low bits of deep colour."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, TiffImagePlugin

from l3.data.depth import Values
from l3.errors import InvalidImage

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ORIENTATION = 274


def is_deep_colour(image: Image.Image) -> bool:
    """Whether a file that Pillow has opened, and not loaded, has channels of more than 8 bits."""
    if len(image.getbands()) == 1:
        return False
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return bool(np.max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, 8)) > 8)
    return image.format == "PNG" and ";16" in str(image.tile[0].args)  # type: ignore[attr-defined]


def png_values(data: bytes) -> Values:
    from imagecodecs import png_decode

    return without_alpha(png_decode(data))


def tiff_values(
    data: bytes, name: str, pages: Sequence[int] | None, most_pixels: int
) -> tuple[Values | int, int]:
    """The image's values, or the number from 0 of a page that Pillow reads; and its orientation."""
    from tifffile import PHOTOMETRIC, TiffFile

    with TiffFile(io.BytesIO(data)) as file:
        first = file.pages.first
        orientation = int(first.tags.valueof(_ORIENTATION, 1))
        # A smaller page is a thumbnail, or a level of a pyramid.
        full = [page.aspage() for page in file.pages if page.size >= first.size]
        is_colour = first.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.PALETTE)
        are_planes = not is_colour and all(page.shape == first.shape for page in full)
        bands = first.samplesperpixel if are_planes else 1
        chosen = _chosen(name, len(full) * bands, pages, are_planes)
        if len(chosen) == bands == 1 and full[chosen[0]].bitspersample <= 8:
            return int(full[chosen[0]].index), orientation
        if max(full[at // bands].size for at in chosen) > 4 * most_pixels:
            raise Image.DecompressionBombError
        read = {}
        for number in {at // bands for at in chosen}:
            values = full[number].asarray()
            is_band_first = full[number].axes.startswith("S")
            read[number] = np.moveaxis(values, 0, -1) if is_band_first else np.atleast_3d(values)
    if not are_planes:
        return without_alpha(read[chosen[0]]), orientation
    planes = [read[at // bands][..., at % bands] for at in chosen]
    if len(planes) == 1:
        return planes[0], orientation
    return np.dstack([*planes, np.zeros_like(planes[0])][:3]), orientation


def without_alpha(values: Values) -> Values:
    """Grey or RGB. What is wholly transparent gets the brightest value, as if it lay over white."""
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
