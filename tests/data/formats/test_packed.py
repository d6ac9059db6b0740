"""The same twelve labelled images, in each form that is not a plain folder."""

import io
import json
import tarfile

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

from l3.core.progress import silent
from l3.data.dataset import Dataset
from l3.data.formats.archive import Limits
from l3.data.formats.packed import as_folder
from l3.data.images import read_image
from l3.data.report import overlap, report_on
from l3.data.values import read_values
from l3.errors import InvalidDataset
from l3.tasks.classify.labels import read_classes

PIXELS = np.random.default_rng(0).integers(256, size=(12, 6, 8, 3), dtype=np.uint8)
NAMES, CODES = ["cat", "big dog", "猫"], np.arange(12) % 3
WANTED = {pixels.tobytes(): NAMES[code] for pixels, code in zip(PIXELS, CODES, strict=True)}


def png(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def read(path):
    """Each image's pixels and class."""
    dataset = Dataset.scan(path)
    labels = read_classes(dataset, training=False)
    names = (labels.levels["label"][code] for code in labels.column("label"))
    found = dict(zip((dataset.image(row).tobytes() for row in labels.rows), names, strict=True))
    return {
        pixels: NAMES[int(name)] if name.isdecimal() else name for pixels, name in found.items()
    }


def write_parquet(path, rows, column="label", codes=CODES):
    features = {"image": {"_type": "Image"}, column: {"names": NAMES, "_type": "ClassLabel"}}
    table = pa.table(
        {"image": [{"bytes": png(PIXELS[n]), "path": "0.png"} for n in rows], column: codes[rows]},
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(table, path)
    return path


def write_tar(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for name, content in files.items():
            (info := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


@pytest.mark.parametrize("column", ["label", "labels", "fine_label"])
def test_parquet_alone_and_as_a_hub_repository(tmp_path, column):
    assert read(write_parquet(tmp_path / "one", list(range(12)), column)) == WANTED
    write_parquet(tmp_path / "hub/data/train-00000-of-00001.parquet", list(range(8)), column)
    write_parquet(tmp_path / "hub/data/test-00000-of-00001.parquet", list(range(8, 12)), column)
    (tmp_path / "hub/README.md").write_text("A card.")
    (tmp_path / "hub/banner.png").write_bytes(png(PIXELS[0] // 2))
    assert read(tmp_path / "hub") == WANTED
    files = {str(p.relative_to(tmp_path)): p.read_bytes() for p in tmp_path.glob("hub/data/*")}
    assert read(write_tar(tmp_path / "packed.tar", files)) == WANTED


def test_parquet_has_the_digest_of_the_same_files_in_folders_and_minus_one_is_no_label(
    write, tmp_path
):
    folder = write({f"{NAMES[CODES[n]]}/{n}.png": png(PIXELS[n]) for n in range(12)})
    rows = list(range(12))
    assert Dataset.scan(write_parquet(tmp_path / "a", rows)).digest == Dataset.scan(folder).digest
    assert len(read(write_parquet(tmp_path / "b", rows, codes=np.minimum(CODES - 1, 0)))) == 8


def test_a_parquet_table_beside_images(write):
    folder = write({f"{n}.png": png(PIXELS[n]) for n in range(12)})
    cells = {"file_name": [f"{n}.png" for n in range(12)], "label": [NAMES[c] for c in CODES]}
    parquet.write_table(pa.table(cells), folder / "metadata.parquet")
    assert read(folder) == WANTED


@pytest.mark.parametrize("sidecar", ["cls", "json"])
def test_webdataset_shards_whose_keys_repeat(tmp_path, sidecar):
    for shard, rows in enumerate((range(6), range(6, 12))):
        files = {}
        for key, n in enumerate(rows):
            record = json.dumps({"label": NAMES[CODES[n]], "url": f"u{n}", "width": 8})
            files[f"{key:04}.png"] = png(PIXELS[n])
            files[f"{key:04}.{sidecar}"] = (record if sidecar == "json" else f"{CODES[n]}").encode()
        write_tar(tmp_path / f"train-{shard:04}.tar", files)
    assert read(tmp_path) == WANTED
    assert Dataset.scan(tmp_path).columns == ["label"]
    assert read(tmp_path / "train-0001.tar") == dict(list(WANTED.items())[6:])


def test_a_tar_for_each_class(tmp_path):
    for code, name in enumerate(NAMES):
        write_tar(
            tmp_path / f"{name}.tar", {f"{n}.png": png(p) for n, p in enumerate(PIXELS[code::3])}
        )
    assert read(tmp_path) == WANTED


def test_an_annotation_tools_json_is_not_taken_for_labels(write):
    record = json.dumps({"version": "5.1", "flags": {}, "shapes": [], "imageHeight": 6})
    assert not Dataset.scan(write("a.png", "b.png", {"a.json": record, "b.json": record})).labelled


@pytest.mark.parametrize(
    "arrays",
    [
        {"images": PIXELS, "labels": CODES},
        {"arr_0": PIXELS, "arr_1": CODES},
        {"X": PIXELS / np.float32(255), "y": np.array(NAMES)[CODES]},
        {"x": PIXELS.transpose(0, 3, 1, 2), "y": np.eye(3)[CODES], "class_names": NAMES},
        {"imgs": PIXELS.astype(np.uint16) * 257, "targets": CODES.astype(float)},
        {"data": PIXELS.astype(np.int64), "target": CODES[:, None]},
        {
            "x_train": PIXELS[:6],
            "y_train": CODES[:6],
            "x_test": PIXELS[:5:-1],
            "y_test": CODES[:5:-1],
        },
        {"images": PIXELS, "masks": PIXELS[..., 0] > 99, "labels": CODES},
    ],
    ids=lambda arrays: " ".join(arrays),
)
def test_arrays_in_one_file_or_several(arrays, tmp_path):
    np.savez_compressed(tmp_path / "set.npz", **arrays)
    assert read(tmp_path / "set.npz") == read(tmp_path) == WANTED
    (tmp_path / "set.npz").unlink()
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    assert read(tmp_path) == WANTED


def test_an_array_for_each_image_and_columns_of_numbers(tmp_path):
    for n, pixels in enumerate(PIXELS):
        np.save(tmp_path / f"{n}.npy", pixels)
    rows = (f"{n}.npy,{NAMES[code]}" for n, code in enumerate(CODES))
    (tmp_path / "metadata.csv").write_text("\n".join(["file_name,label", *rows]), encoding="utf-8")
    assert read(tmp_path) == WANTED
    assert read_image((tmp_path / "3.npy").read_bytes(), "3.npy").tobytes() == PIXELS[3].tobytes()

    poses = np.arange(24).reshape(12, 2) / 4
    np.savez(tmp_path / "poses", images=PIXELS[..., 0], pose=poses)
    labels = read_values(Dataset.scan(tmp_path / "poses.npz"), training=True)
    assert (list(labels.levels), labels.values.tolist()) == (["pose_0", "pose_1"], poses.tolist())


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": PIXELS / 127.5 - 1}, "images.npy has negative colours.*--pixel-range"),
        ({"images": PIXELS[:3, ..., 0]}, "three grey images, or one"),
        ({"images": PIXELS, "labels": CODES[:11]}, "11 labels, and images 12"),
        ({"images": PIXELS, "labels": np.array([{}] * 12)}, "labels.npy.*Python objects"),
        ({"images": PIXELS, "y": CODES, "labels": CODES}, "Two arrays could be the label"),
        ({"images": PIXELS.reshape(12, -1), "labels": CODES}, "flattened"),
        ({"images": np.zeros((2, 7, 7, 7))}, r"shape \(2, 7, 7, 7\)"),
    ],
)
def test_an_ambiguous_array_is_named(arrays, message, tmp_path):
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.raises(InvalidDataset, match=message):
        Dataset.scan(tmp_path / "set.npz")


def an_npz_each_in_class_folders(root):
    for n, code in enumerate(CODES):
        (root / NAMES[code]).mkdir(exist_ok=True)
        np.savez(root / NAMES[code] / f"{n // 3}", image=PIXELS[n], mask=PIXELS[n, ..., 0])


def an_npz_each_with_its_label(root):
    for n, code in enumerate(CODES):
        np.savez(root / f"s{n}", image=PIXELS[n], label=code)


def labels_that_name_no_split(root):
    np.save(root / "x_train", PIXELS)
    np.save(root / "labels", CODES)


def a_class_for_each_image_beside_masks(root):
    np.savez(root / "all", x=PIXELS, y=PIXELS[..., 0], classes=np.array(NAMES)[CODES])


def minus_one_among_class_numbers(root):
    np.savez(root / "all", x=np.concatenate([PIXELS, PIXELS[:1] // 2]), y=[*CODES, -1])


def shards_with_long_endings_and_masks(root):
    for shard in range(2):
        files = {}
        for n in range(shard, 12, 2):
            files |= {f"{n}.image.png": png(PIXELS[n]), f"{n}.cls": str(CODES[n]).encode()}
            files[f"{n}.seg.png"] = png(PIXELS[n] // 2)
        write_tar(root / f"shard{shard}.tar", files)


def a_table_beside_a_shard(root):
    write_tar(root / "train.tar", {f"{n}.png": png(PIXELS[n]) for n in range(12)})
    rows = (f"{n}.png,{code}" for n, code in enumerate(CODES))
    (root / "metadata.csv").write_text("\n".join(["file_name,label", *rows]))


def floats_that_overshoot(root):
    np.savez(root / "all", x=np.where(PIXELS == 255, 255.01, PIXELS), y=CODES)


@pytest.mark.parametrize(
    "form",
    [
        an_npz_each_in_class_folders,
        an_npz_each_with_its_label,
        labels_that_name_no_split,
        a_class_for_each_image_beside_masks,
        minus_one_among_class_numbers,
        shards_with_long_endings_and_masks,
        a_table_beside_a_shard,
        floats_that_overshoot,
    ],
)
def test_less_usual_forms(form, tmp_path):
    form(tmp_path)
    assert read(tmp_path) == WANTED


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x.npy": PIXELS, "preview.png": PIXELS[0]}, "only one kind"),
        (
            {"cat/0.npy": PIXELS[0], **{f"cat/a{n}.png": PIXELS[n] for n in range(12)}},
            "only one kind",
        ),
        ({"stack.npy": PIXELS, "one.npy": PIXELS[0]}, "only one kind"),
        ({"images/x.npy": PIXELS, "labels/y.npy": CODES}, "no images beside it"),
    ],
)
def test_a_mix_that_would_lose_images_or_labels_is_refused(arrays, cause, tmp_path):
    for name, array in arrays.items():
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(path, array) if path.suffix == ".npy" else path.write_bytes(png(array))
    with pytest.raises(InvalidDataset, match=cause):
        Dataset.scan(tmp_path)


@pytest.mark.parametrize(("kind", "white"), [("f4", 1.02), ("f4", 255.4), ("i4", 255), ("i4", 1)])
def test_a_wide_tiff_keeps_its_white(kind, white):
    Image.fromarray(np.array([[0, white]], kind)).save(buffer := io.BytesIO(), "TIFF")
    assert np.asarray(read_image(buffer.getvalue(), ""))[0, :, 0].tolist() == [0, 255]


@pytest.mark.parametrize(
    ("cells", "classes"), [("0 1 2 NA nan", ["0", "1", "2"]), ("EU NA #N/A", ["EU", "NA"])]
)
def test_marks_of_a_missing_label_are_no_classes(cells, classes, tmp_path):
    rows = [f"{n}.png,{cell}" for n, cell in enumerate(cells.split())]
    for n in range(len(rows)):
        (tmp_path / f"{n}.png").write_bytes(png(PIXELS[n]))
    (tmp_path / "metadata.csv").write_text("\n".join(["file_name,label", *rows]))
    assert read_classes(Dataset.scan(tmp_path), training=False).levels["label"] == classes


def test_cut_files_are_named_and_limits_hold(tmp_path):
    file = write_parquet(tmp_path / "set" / "a.parquet", list(range(12)))
    with pytest.raises(InvalidDataset, match="over 5 files"):
        as_folder(file, tmp_path / "out", Limits(entries=5), silent)
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InvalidDataset, match=r"a\.parquet is damaged or cut short"):
        Dataset.scan(file.parent)
    np.save(tmp_path / "b.npy", PIXELS)
    (tmp_path / "b.npy").write_bytes((tmp_path / "b.npy").read_bytes()[:-9])
    with pytest.raises(InvalidDataset, match=r"b\.npy is damaged"):
        Dataset.scan(tmp_path / "b.npy")


def test_the_report_counts_copies_once_and_finds_what_two_sets_share(write):
    wide = Image.new("RGB", (20, 6))
    source = Dataset.scan(
        write({"cat/a.png": 1, "cat/b.png": 1, "cat/c.png": wide, "dog/a.png": 2})
    )
    target = Dataset.scan(write({"cat/x.png": 1, "cat/y.png": 1, "dogs/z.png": 3}))
    report = report_on(source)
    assert (report.images, report.distinct, report.labelled, report.duplicates) == (4, 3, 3, 1)
    assert (report.classes, report.copies) == ({"cat": 2, "dog": 1}, [["cat/a.png", "cat/b.png"]])
    assert [(size.width, size.images) for size in report.sizes] == [(8, 3), (20, 1)]
    assert overlap(source, target).model_dump() == {
        "images": 1,
        "file_names": ["cat/x.png"],
        "only_in_source": ["dog"],
        "only_in_target": ["dogs"],
    }
