"""Images with more than 8 bits, or with several pages, keep what they show."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from l3.core.pixels import FORMAT_1_PIXELS, Pixels
from l3.data.dataset import Dataset
from l3.data.images import as_seen, read_image
from l3.data.report import report_on
from l3.errors import InvalidImage

BLOCKS = np.random.default_rng(0).integers(20, 256, (4, 8, 10, 3), dtype=np.uint8)
BLOCKS[0, 0, :2] = [[20], [255]]
BLOCKS[-1] = 20 + BLOCKS[-1] // 16
COLOUR = BLOCKS.repeat(2, 1).repeat(2, 2)
"""Four pictures, of which the last is dark."""
GREY = COLOUR[..., 0]


def png(values):
    return imagecodecs.png_encode(np.ascontiguousarray(values))


def tiff(values, **how):
    how.setdefault("photometric", "rgb" if values.shape[2:] == (3,) else "minisblack")
    tifffile.imwrite(buffer := io.BytesIO(), values, **how)
    return buffer.getvalue()


def npy(values):
    np.save(buffer := io.BytesIO(), values)
    return buffer.getvalue()


def pixels_of(dataset):
    return np.array([dataset.image(row) for row in range(len(dataset))], int)


def scanned(write, files, suffix=".tif", **options):
    return Dataset.scan(write({f"{n}{suffix}": file for n, file in enumerate(files)}), **options)


@pytest.mark.parametrize("pictures", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize(
    ("save", "kind", "white"),
    [
        *((save, "u2", white) for save in (png, tiff, npy) for white in (1023, 4095, 65535)),
        *((save, "f4", white) for save in (tiff, npy) for white in (1, 255, 4095)),
        (lambda values: tiff(values, compression="lzw", byteorder=">"), "u2", 16383),
    ],
)
def test_a_sensors_range_gives_the_8_bit_picture(write, pictures, save, kind, white):
    values = (pictures * (white / 255)).astype(kind)
    dataset = scanned(write, map(save, values), ".npy" if save is npy else ".tif")
    assert np.abs(pixels_of(dataset) - pictures.reshape(4, 16, 20, -1)).max() <= 1
    assert dataset.index.pixels.range == pytest.approx((0, white))


@pytest.mark.parametrize(
    "values",
    [7850 + GREY.astype("u2"), 21 + GREY.astype("f4") / 20, GREY.astype("i2") * 8 - 1024],
    ids=["counts", "celsius", "signed"],
)
def test_a_narrow_range_is_stretched_alike_for_every_frame(write, values):
    read = pixels_of(scanned(write, map(tiff, values)))[..., 0]
    assert np.abs(read - GREY).max() <= 6
    assert read[-1].max() < 40


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("scale", "offset"), [(2**24, 0), (1, 2**31 - 100)], ids=["wide", "narrow"]
)
def test_unsigned_32_bit_values_do_not_wrap(write, order, scale, offset):
    files = [tiff(values, byteorder=order) for values in GREY.astype("u4") * scale + offset]
    assert np.abs(pixels_of(scanned(write, files))[..., 0] - GREY).max() <= 6


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("kind", "white"), [("u1", 255), ("u2", 65535), ("u2", 4095), ("f4", 1)])
def test_a_min_is_white_tiff_is_inverted(write, order, kind, white):
    negatives = ((255 - GREY) * (white / 255)).astype(kind)
    files = [tiff(values, photometric="miniswhite", byteorder=order) for values in negatives]
    assert np.abs(pixels_of(scanned(write, files))[..., 0] - GREY).max() <= 6


def test_min_is_white_is_followed_for_pages_and_loaded_images_but_not_by_format_1():
    negative, pixels = (255 - COLOUR[0]).astype("u2") * 257, Pixels(range=(0, 65535))
    paged = tiff(np.moveaxis(negative, 2, 0), photometric="miniswhite")
    assert (np.asarray(read_image(paged, "", pixels)) == COLOUR[0]).all()
    single = tiff(negative[..., 0], photometric="miniswhite")
    (image := Image.open(io.BytesIO(single))).load()
    assert (np.asarray(as_seen(image, pixels))[..., 0] == GREY[0]).all()
    assert (np.asarray(read_image(single, "", FORMAT_1_PIXELS))[..., 0] == 255 - GREY[0]).all()


def test_faulty_pixels_and_padding_do_not_set_the_range(write):
    values = 7850 + GREY.astype("u2")
    values[1, 5, 5], values[1, 9, 9], values[2, :, :4] = 65535, 3, 0
    read = pixels_of(scanned(write, map(png, values), ".png"))[..., 0]
    assert np.abs(read[0] - GREY[0]).max() <= 6
    assert (read[1, 5, 5], read[2, 0, 0]) == (255, 0)


@pytest.mark.parametrize(
    ("kind", "fill"), [("u2", 65535), ("i2", -32768), ("f4", -9999), ("f4", -3e38)]
)
def test_a_border_with_no_data_does_not_set_the_range(write, kind, fill):
    values = (7850 + GREY.astype("u2")).astype(kind)
    values[:, -2:] = fill
    read = pixels_of(scanned(write, map(tiff, values)))[..., 0]
    assert np.abs(read - GREY)[:, :-2].max() <= 6


@pytest.mark.parametrize("fault", [0, 16383])
def test_one_faulty_frame_does_not_flatten_the_others(write, fault):
    values = 7850 + np.tile(GREY, (3, 1, 1)).astype("u2")
    values[-1, : 4 if fault else None] = fault
    dataset = scanned(write, map(png, values), ".png")
    assert np.abs(pixels_of(dataset)[0, ..., 0] - GREY[0]).max() <= 6
    assert "1 of them reach far beyond" in " ".join(report_on(dataset).reading.notes)


def test_a_range_that_flattens_most_images_is_pointed_out(write):
    values = GREY.astype("u2") * np.array([256, 2, 2, 2], "u2")[:, None, None]
    assert "few shades" in " ".join(report_on(scanned(write, map(png, values))).reading.notes)


@pytest.mark.parametrize(
    "save",
    [
        lambda values: b"P6 20 16 65535\n" + values.astype(">u2").tobytes(),
        lambda values: imagecodecs.jpeg2k_encode(values, codecformat="jp2"),
        lambda values: tiff(
            np.dstack([values, 0 * values[..., 0]]), photometric="rgb", extrasamples=[0]
        ),
    ],
    ids=["ppm", "jpeg 2000", "with infrared"],
)
def test_deep_colour_is_read_in_other_forms(write, save):
    dataset = scanned(write, map(save, (COLOUR * (4095 / 255)).astype("u2")))
    assert np.abs(pixels_of(dataset) - COLOUR).max() <= 1


def test_a_given_range_is_used_and_a_poor_one_is_pointed_out(write):
    dataset = scanned(write, map(png, GREY.astype("u2") * 16), ".png", pixel_range="0,65535")
    assert pixels_of(dataset).max() == 16
    assert "lose most" in " ".join(report_on(dataset).reading.notes)


def test_the_first_formats_reading_stays(write):
    twelve = scanned(write, map(png, COLOUR.astype("u2") * 16), ".png")
    paged = scanned(write, (tiff(np.moveaxis(p, 2, 0)) for p in COLOUR))
    assert (pixels_of(Dataset.of(twelve, FORMAT_1_PIXELS)) == COLOUR // 16).all()
    assert (pixels_of(Dataset.of(paged, FORMAT_1_PIXELS)) == GREY[..., None]).all()
    assert Dataset.of(twelve, FORMAT_1_PIXELS).cache_suffix != twelve.cache_suffix


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_colour_is_turned_upright(orientation):
    tags = [(274, "H", 1, orientation, True)]
    deep, plain = (tiff(v, extratags=tags) for v in (COLOUR[0].astype("u2") * 257, COLOUR[0]))
    assert read_image(deep, "").tobytes() == read_image(plain, "").tobytes()


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_up_to_three_grey_pages_are_channels(write, scale):
    files = [tiff(np.moveaxis(picture * scale, 2, 0)) for picture in COLOUR]
    dataset = scanned(write, files)
    assert (pixels_of(dataset) == COLOUR).all()
    assert "several pages" in " ".join(report_on(dataset).reading.notes)
    seen = as_seen(Image.open(io.BytesIO(files[3])), dataset.index.pixels)
    assert (np.asarray(seen) == COLOUR[3]).all()


@pytest.mark.parametrize("how", [{}, {"planarconfig": "separate"}], ids=["pages", "bands"])
def test_more_pages_are_ambiguous_until_they_are_chosen(write, how):
    files = [tiff(np.concatenate([GREY[:2], np.moveaxis(p, 2, 0)]), **how) for p in COLOUR]
    with pytest.raises(InvalidImage, match=r"0\.tif has 5 pages.*--pages"):
        scanned(write, files)
    assert (pixels_of(scanned(write, files, pages="3,4,5")) == COLOUR).all()
    assert (pixels_of(scanned(write, files, pages="3")) == GREY[..., None]).all()
    with pytest.raises(InvalidImage, match="--pages names 6"):
        scanned(write, files, pages="6")


def test_a_thumbnail_is_not_a_page_and_colour_pages_are_not_channels():
    first, second = map(Image.fromarray, COLOUR[:2])
    first.save(small := io.BytesIO(), "TIFF", save_all=True, append_images=[first.reduce(2)])
    first.save(two := io.BytesIO(), "TIFF", save_all=True, append_images=[second])
    assert read_image(small.getvalue(), "").tobytes() == first.tobytes()
    assert read_image(two.getvalue(), "", Pixels(pages=(2,))).tobytes() == second.tobytes()
    with pytest.raises(InvalidImage, match="has 2 pages"):
        read_image(two.getvalue(), "")
