import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from l3.data.images import examine, find_images, read_image
from l3.errors import InvalidImage

NOISE = Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8))


def saved(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def flat(mode, value):
    return Image.new(mode, (4, 3), value)


@pytest.mark.parametrize(
    ("data", "colour"),
    [
        (saved(flat("L", 90)), (90, 90, 90)),
        (saved(flat("1", 1)), (255, 255, 255)),
        (saved(flat("P", (10, 20, 30))), (10, 20, 30)),
        (saved(flat("P", (10, 20, 30)), "GIF"), (10, 20, 30)),
        (saved(flat("P", (10, 20, 30)), transparency=0), (255, 255, 255)),
        (saved(flat("RGBA", (10, 20, 30, 255))), (10, 20, 30)),
        (saved(flat("RGBA", (10, 20, 30, 0))), (255, 255, 255)),
        (saved(flat("LA", (0, 128))), (127, 127, 127)),
        (saved(flat("CMYK", (0, 255, 255, 0)), "JPEG"), (255, 0, 0)),
        (saved(flat("I;16", 100 * 257)), (100, 100, 100)),
        (saved(flat("I;16B", 100 * 257), "TIFF"), (100, 100, 100)),
        (saved(flat("F", 0.2), "TIFF"), (51, 51, 51)),
        (saved(flat("RGB", (1, 2, 3)), "JPEG2000"), (1, 2, 3)),
        (saved(flat("RGB", (1, 2, 3)), "WEBP", lossless=True), (1, 2, 3)),
    ],
    ids=lambda value: str(value) if isinstance(value, tuple) else "",
)
def test_every_mode_becomes_the_rgb_that_a_viewer_shows(data, colour):
    image = read_image(data, "a")
    assert (image.mode, image.getpixel((0, 0))) == ("RGB", colour)
    assert image.size == examine(data, "a").size == (4, 3)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(NOISE, kind, exif=exif)
    image = read_image(data, "a")
    assert image.size == examine(data, "a").size == ((40, 60) if orientation > 4 else (60, 40))
    assert image.tobytes() == ImageOps.exif_transpose(Image.open(io.BytesIO(data))).tobytes()


def test_broken_exif_does_not_spoil_sound_pixels():
    assert read_image(saved(NOISE, exif=b"Exif\0\0junk"), "a").tobytes() == NOISE.tobytes()


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "is empty"),
        (b"<html>404</html>", "is not an image"),
        (saved(NOISE, "EPS"), "is not an image"),
        (saved(NOISE)[:3000], "is damaged"),
        (saved(NOISE, "JPEG")[:1200], "is damaged"),
    ],
    ids=["empty", "html", "postscript", "cut png", "cut jpeg"],
)
def test_an_unreadable_file_is_named(data, problem):
    for read in (read_image, examine):
        with pytest.raises(InvalidImage, match=f"cats/1 {problem}"):
            read(data, "cats/1")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    data = saved(flat("L", 0))
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    data = data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    with pytest.raises(InvalidImage, match="more than 80 megapixels"):
        read_image(data, "a")


def test_a_24_megapixel_photograph_is_read():
    assert read_image(saved(Image.new("L", (6000, 4000)), "JPEG"), "a").size == (6000, 4000)


def test_find_images_leaves_out_junk_and_masks(write):
    junk = ["__MACOSX/a.png", "images/._a.png", ".git/a.png", "Thumbs.db", "notes.txt"]
    root = write("images/B.JPG", "images/a.png", "masks/a.png", "true-masks/a.png", *junk)
    assert find_images(root) == [root / "images/B.JPG", root / "images/a.png"]
