import hashlib

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance

from l3.data.duplicates import neighbours
from l3.data.duplicates.copy_names import named_copies
from l3.data.duplicates.near_duplicates import FINGERPRINT_BYTES, fingerprint, near, near_pairs
from l3.data.split import split
from l3.errors import InvalidDataset

HASH = "0123456789abcdef" * 2
CHANGES = {
    "resized": lambda image: image.resize((40, 30)),
    "cropped": lambda image: image.crop((5, 1, 63, 60)),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.25),
    "flipped": lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    "turned": lambda image: image.rotate(90),
}


def picture(seed, size=(64, 64)):
    cells = np.random.default_rng(seed).integers(0, 256, (size[1] // 12, size[0] // 12, 3), "u1")
    return Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC)


def pictures(count, name="{}.jpg", start=0):
    return {name.format(n): picture(n) for n in range(start, start + count)}


def panning(count, seed=1000):
    scene = picture(seed, (64 + 2 * count, 64))
    return [scene.crop((2 * time, 0, 2 * time + 64, 64)) for time in range(count)]


def fixed_camera(count, seed=1000):
    frames = [picture(seed) for _ in range(count)]
    for time, frame in enumerate(frames):
        x, y = 32 + 24 * np.sin(time / 11), 32 + 24 * np.cos(time / 17)
        ImageDraw.Draw(frame).ellipse((x - 6, y - 6, x + 6, y + 6), (255, time, 0))
    return frames


def alike(count):
    """One product, with its own faint blemishes in each image."""
    return [Image.blend(picture(1000), picture(seed), 0.08) for seed in range(count)]


def prints(images):
    return np.array([fingerprint(image) for image in images])


def digests_of(files):
    return np.array([list(hashlib.sha256(i.tobytes()).digest()) for i in files.values()], np.uint8)


def by_digest(files):
    return digests_of(files)[:, -4:].copy().view(">u4")[:, 0] / 2**32 < 0.2


def split_of(files, groups=(), labelled=None, **options):
    """The split of {name: image}, with every argument and flag by file."""
    digests = digests_of(files)
    _, first, content = np.unique(digests.view("V32")[:, 0], True, True)
    result = split(
        digests[first],
        prints(files.values())[first],
        list(files),
        content.astype(np.int32),
        groups=[(content[row], group) for row, group in enumerate(groups)],
        labelled=None if labelled is None else np.array(labelled)[first],
        **options,
    )
    return result._replace(held_out=result.held_out[content])


def sides(files):
    return ["held-out" if name.startswith("test") else "train" for name in files]


def stretches(held_out):
    return int((np.diff(held_out.astype(int), prepend=0) == 1).sum())


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "CMYK", "I;16", "I;16B", "I", "F"])
def test_a_fingerprint_does_not_depend_on_the_mode_or_the_scale(mode):
    grey = picture(0, (300, 280)).convert("L")
    deep = {"I;16": ("<u2", 16), "I;16B": (">u2", 200), "I": ("i4", 9999), "F": ("f4", 0.001)}
    if mode in deep:
        kind, scale = deep[mode]
        image = Image.fromarray((np.asarray(grey, float) * scale).astype(kind))
    else:
        image = grey.convert(mode)
    assert image.mode == mode
    assert fingerprint(image).shape == (FINGERPRINT_BYTES,)
    assert np.abs(fingerprint(image).astype(int) - fingerprint(grey)).max() <= 3


def test_blank_images_are_not_copies_of_each_other():
    blank = [Image.new("RGB", (1, 1), (shade, 0, 0)) for shade in range(9)]
    blank.append(Image.new("F", (4, 4), float("nan")))
    assert not near_pairs(prints(blank)).rows.size


@pytest.mark.parametrize("change", CHANGES)
def test_copies_with_no_telling_name_stay_together(change):
    files = pictures(60)
    files |= {f"{n + 500}.jpg": CHANGES[change](image) for n, image in enumerate(files.values())}
    result = split_of(files)
    assert (result.held_out[:60] == result.held_out[60:]).all()
    assert 0.1 < result.held_out.mean() < 0.35
    assert result[1:3] == ("content", 120)


@pytest.mark.parametrize("images", [pictures(150).values(), alike(150)], ids=["unlike", "alike"])
def test_an_image_with_no_near_duplicate_follows_its_digest(images):
    files = {f"{n}.jpg": image for n, image in enumerate(images)}
    result = split_of(files)
    assert result.near_duplicates == 0
    assert (result.held_out == by_digest(files)).all()


def test_plain_shapes_that_match_by_chance_do_not_take_a_class_to_one_side():
    random, files = np.random.default_rng(0), {}
    for n in range(72):
        image = Image.fromarray(random.integers(30, 38, (32, 32, 3), np.uint8))
        x, y = 2 + 18 * random.integers(2, size=2)
        ImageDraw.Draw(image).rectangle((x, y, x + 9, y + 9), f"hsl({n % 6 * 60},100%,50%)")
        files[f"{n}.png"] = image
    held_out = split_of(files).held_out
    assert (held_out == by_digest(files)).mean() > 0.9
    assert held_out.reshape(12, 6).mean(0).max() < 0.5


@pytest.mark.parametrize(
    "forms",
    [
        [f"p{{}}_jpg.rf.{HASH}.jpg", f"p{{}}_jpg.rf.{HASH[::-1]}.jpg", "p{}.jpg"],
        [f"p{{}}_png.rf.{HASH}.jpg", f"p{{}}_png_jpg.rf.{HASH}.jpg"],
        ["p{}.jpg", "cats_original_p{}.jpg_01234567-89ab-cdef-0123-456789abcdef.jpg"],
        ["p{}_aug0.jpg", "p{}_aug_1.jpg", "aug_2_p{}.jpg"],
        ["p{}.jpg", "p{}_rot90.jpg", "flipped_p{}.jpg", "p{} - Copy (2).jpg", "p{}_0_4711.jpg"],
        ["p{}.jpg", "p{} (1).jpg", "p{}aug0.jpg"],
        ["p{}.jpg", "p{}-v2.jpg", "p{}_15deg.jpg"],
        ["aug_{}_4839.jpg", "aug_{}_77.jpg", "aug_{}_9120.jpg"],
        ["{}.jpg", "aug_{}.jpg", "rotated_15_{}.jpg"],
    ],
)
def test_names_join_copies_that_look_nothing_alike(forms):
    names = [form.format(n) for n in range(100, 140) for form in forms]
    files = {name: picture(seed) for seed, name in enumerate(names)}
    held_out = split_of(files).held_out.reshape(40, -1)
    assert held_out.any()
    assert (held_out == held_out[:, :1]).all()


@pytest.mark.parametrize(
    "names",
    [
        [f"{fruit}/{fruit}_rot_{n}.jpg" for fruit in ("apple", "pear") for n in range(10)],
        [f"{kind}_aug_{n}.jpg" for kind in ("cat", "dog", "fox") for n in range(30)],
        [f"{kind}/{n}_jpg.rf.{HASH}.jpg" for kind in ("cat", "dog") for n in range(10)],
        [f"{kind}_{n}.jpg" for kind in ("blur", "noise") for n in range(10)],
        [f"photo ({n}).jpg" for n in range(10)],
    ],
)
def test_names_of_classes_and_plain_numbers_join_nothing(names):
    assert named_copies(names, [""] * len(names))[0] == []


@pytest.mark.parametrize("camera", [panning, fixed_camera])
@pytest.mark.parametrize(
    "name",
    [
        "{}.jpg".format,
        lambda time: f"c_2020_10_17_20_17_{time // 8:02}_{time % 8 * 125:03}.jpg",
        lambda time: f"class{time // 3 % 2}/{time}.jpg",
    ],
)
def test_a_long_video_is_cut_into_a_few_stretches(camera, name):
    held_out = split_of({name(n): frame for n, frame in enumerate(camera(240))}).held_out
    assert held_out.mean() == pytest.approx(0.2, abs=0.03)
    assert 2 <= stretches(held_out) <= 4


@pytest.mark.parametrize("camera", [panning, fixed_camera])
@pytest.mark.parametrize("name", ["v{0}/{1}.jpg", "v{0}_{1}.jpg", "{2}.jpg"])
def test_each_of_a_few_videos_is_on_both_sides(camera, name):
    files = {
        name.format(video, time, 50 * video + time): frame
        for video in range(4)
        for time, frame in enumerate(camera(50, video))
    }
    for held_out in split_of(files).held_out.reshape(4, 50):
        assert (held_out.sum(), stretches(held_out)) == (10, 1)


def test_each_of_many_short_clips_is_on_one_side():
    files = {f"{clip}/{n}.jpg": f for clip in range(30) for n, f in enumerate(panning(12, clip))}
    held_out = split_of(files).held_out.reshape(30, 12)
    assert held_out.any()
    assert (held_out == held_out[:, :1]).all()


def test_a_folder_named_as_a_clip_is_one_whatever_its_frames_show():
    files = {f"cat/clip_{n // 5}/{n % 5}.jpg": picture(n) for n in range(150)}
    held_out = split_of(files).held_out.reshape(30, 5)
    assert held_out.any()
    assert (held_out == held_out[:, :1]).all()


def test_a_flipped_copy_of_a_video_follows_it():
    frames = panning(100)
    files = {f"a/{n}.jpg": frame for n, frame in enumerate(frames)}
    files |= {f"b/x{n + 7}.jpg": CHANGES["flipped"](frame) for n, frame in enumerate(frames[9:])}
    held_out = split_of(files).held_out
    assert (held_out[9:100] == held_out[100:]).all()
    assert (held_out[:100].sum(), stretches(held_out[:100])) == (20, 1)


def test_frames_that_roboflow_augmented_are_known_by_name():
    names = [f"a_mp4-{n}_jpg.rf.{copy}{HASH}.jpg" for n in range(60) for copy in range(2)]
    held_out = split_of({name: picture(seed) for seed, name in enumerate(names)}).held_out
    assert (held_out.sum(), stretches(held_out)) == (24, 1)


def test_groups_stay_whole_and_are_not_joined_by_their_pixels():
    files = {f"{n}.jpg": frame for n, frame in enumerate(panning(200))}
    files |= {f"{n + 200}.jpg": CHANGES["resized"](f) for n, f in enumerate(files.values())}
    result = split_of(files, groups=[str(n % 200 // 10 + n // 200 * 20) for n in range(400)])
    held_out = result.held_out.reshape(40, 10)
    assert (held_out == held_out[:, :1]).all()
    assert held_out.any()
    assert result.near_duplicates == 0


def test_a_column_comes_before_folders():
    files = pictures(2, "train/{}.jpg") | pictures(2, "test/{}.jpg", 2)
    result = split_of(files, given=["true", "", "no", "1"], folders=sides(files))
    assert (result.held_out.tolist(), result.made_by) == ([True, False, False, True], "column")
    with pytest.raises(InvalidDataset, match="'maybe'"):
        split_of(files, given=["maybe"] * 4)


def test_a_test_folder_is_held_out_with_its_copies_and_groups():
    files = pictures(30, "train/{}.jpg") | pictures(10, "test/{}.jpg", 30)
    files |= {"train/same.jpg": picture(30), "train/small.jpg": CHANGES["resized"](picture(31))}
    files |= {f"train/32_jpg.rf.{HASH}.jpg": picture(99)}
    result = split_of(files, groups=["one", *map(str, range(29)), "one"], folders=sides(files))
    assert result.held_out.tolist() == [True] + [False] * 29 + [True] * 13
    assert (result.made_by, result.moved) == ("folders", 3)


def test_a_test_folder_takes_only_the_nearest_frames_of_a_video():
    names = [f"{'train' if n < 80 else 'test'}/{n}.jpg" for n in range(100)]
    files = dict(zip(names, panning(100), strict=True))
    held_out = split_of(files, folders=sides(files)).held_out
    assert held_out[79:].all()
    assert not held_out[:68].any()


def test_frames_that_were_dealt_to_the_folders_leave_something_to_train_on():
    files = {f"{('train', 'test')[n % 2]}/{n}.jpg": f for n, f in enumerate(panning(100))}
    assert split_of(files, folders=sides(files)).held_out.tolist() == [False, True] * 50


def test_a_test_folder_with_no_labels_leaves_a_fifth_of_the_rest_to_score():
    files = pictures(100, "train/{}.jpg") | pictures(20, "test/{}.jpg", 100)
    result = split_of(files, labelled=[True] * 100 + [False] * 20, folders=sides(files))
    assert result.made_by == "folders and content"
    assert result.held_out[100:].all()
    assert (result.held_out[:100] == by_digest(files)[:100]).all()


@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_a_handful_of_copies_still_leaves_one_on_each_side(count):
    files = {f"{n}.jpg": picture(0).resize((40 + n, 40)) for n in range(count)}
    assert set(split_of(files).held_out) == ({False, True} if count > 1 else {False})


@pytest.mark.parametrize("images", [[*pictures(100).values()], alike(100)], ids=["unlike", "alike"])
def test_a_check_set_takes_only_its_own_copies_out_of_a_target(images):
    check = [CHANGES["resized"](image) for image in images[:10]] + images[80:]
    assert np.flatnonzero(near(prints(images[:80]), prints(check))).tolist() == [*range(10)]


def test_a_check_set_takes_its_neighbouring_frames_but_not_a_whole_video():
    frames = prints(panning(200))
    found = near(frames[:180], frames[180:])
    assert found[-1]
    assert not found[:160].any()
    assert 0.2 < near(np.delete(frames, np.s_[::4], 0), frames[::4]).mean() < 0.5


def test_copies_are_found_in_a_set_too_large_to_compare_in_full(monkeypatch):
    monkeypatch.setattr(neighbours, "_COMPARISONS", 1)
    images = [*pictures(600).values()]
    copies = [CHANGES["turned"](CHANGES["resized"](image).resize((64, 64))) for image in images]
    found = near_pairs(prints(images + copies))
    assert found.rows[:, found.is_copy].tolist() == [[*range(600)], [*range(600, 1200)]]


def test_resized_photographs_are_found_and_few_others(real_data):
    files = sorted((real_data / "office-caltech/Caltech").rglob("*.jpg"))[::4]
    images = [Image.open(file).resize((128, 128)) for file in files]
    found = near(prints(images), prints(image.resize((70, 50)) for image in images[:100]))
    assert found[:100].all()
    assert found[100:].sum() <= 2
