import os
from pathlib import Path

import pytest

from l3.data import index
from l3.data.dataset import Dataset
from l3.errors import InvalidDataset, InvalidImage
from l3.tasks.classify.labels import read_classes


def classes(dataset):
    if not dataset.labelled:
        return {}
    labels = read_classes(dataset, training=False)
    return {
        dataset.samples[row].file_name: labels.levels["label"][code]
        for row, code in zip(labels.rows, labels.column("label"), strict=True)
    }


def held_out(dataset):
    return {sample.digest for sample in dataset.samples if sample.held_out}


@pytest.mark.parametrize(
    "expected",
    [
        {"cat/1.png": "cat", "dog/1.png": "dog"},
        {"dslr/images/cat/1.png": "cat", "dslr/images/dog/1.png": "dog"},
        {"train/cat/1.png": "cat", "test/dog/1.png": "dog", "test/1.png": None},
        {"cat/images/1.png": "cat", "dog/images/1.png": "dog"},
        {"cat/1.png": "cat", "cat/kittens/1.png": "cat", "dog/1.png": "dog"},
        {"train/1.png": "train", "truck/1.png": "truck"},
        {"train/train/1.png": "train", "train/truck/1.png": "truck", "val/train/1.png": "train"},
        {"masks/1.png": "masks", "hats/1.png": "hats"},
        {"set/cover.png": None, "set/cat/1.png": "cat", "set/dog/1.png": "dog"},
        {"1.png": None, "2.png": None},
        {"images/1.png": None, "cover.png": None},
        {"train/1.png": None, "test/1.png": None},
    ],
    ids=str,
)
def test_class_folders(write, expected):
    dataset = Dataset.scan(write(*expected, "true-masks/1.png"))
    assert len(dataset) == len(expected)
    assert classes(dataset) == {name: label for name, label in expected.items() if label}
    assert not dataset.has_own_masks


def test_linked_folders_are_followed_and_loops_are_not(write):
    root, elsewhere = write("cat/1.png"), write("1.png")
    (root / "dog").symlink_to(elsewhere)
    (root / "cat/loop").symlink_to(root)
    assert classes(Dataset.scan(root)) == {"cat/1.png": "cat", "dog/1.png": "dog"}


@pytest.mark.parametrize(
    "table",
    [
        "file_name,label\nimages/a.png,café\nimages/b.png,big dog\n",
        "\ufeffFile Name;LABEL;\r\n;;\r\nimages\\a.png;café;\r\n\r\nimages\\b.png;big dog;\r\n",
        'sep=;\nfilename;label\n"./images/a.png";"café"\nimages/b.png; big dog ',
        "My pets,2024\n\nlabel\tfile_name\ncafe\u0301\ta.png\nbig dog\tB.PNG\n",
        ",file_name,label\n0,a.png,café\n1,b.png,big dog\n2,c.png,\n3,a.png,café\n",
        '{"file_name": "a.png", "label": "café"}\n\n{"label": "big dog", "File_Name": "b.png"}\n'
        '{"file_name": "c.png", "label": null}',
    ],
    ids=["clean", "excel", "sep line", "title and tabs", "pandas", "jsonl"],
)
def test_tables_as_they_are_saved(write, table):
    name = "set/metadata.jsonl" if table[0] == "{" else "set/Metadata.csv"
    dataset = Dataset.scan(write(*(f"set/images/{n}.png" for n in "abc"), {name: table}))
    assert classes(dataset) == {"set/images/a.png": "café", "set/images/b.png": "big dog"}
    assert dataset.columns == ["label"]


def test_each_folder_may_have_its_own_table(write):
    tables = {f"{part}/metadata.csv": f"file_name,label\n1.png,{part}s" for part in "ab"}
    dataset = Dataset.scan(write("a/1.png", "b/1.png", tables))
    assert classes(dataset) == {"a/1.png": "as", "b/1.png": "bs"}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "metadata.csv is empty"),
        ("image,label\nz.png,1", "names the images. Its columns are: image, label"),
        ("file_name,label\n\nz.png,1", "line 3 names 'z.png', which is not an image"),
        ("file_name,label\n,1", "line 2 has no file name"),
        ("file_name,label\na.png,1", "may be 'x/a.png' or 'y/a.png'"),
        ("file_name,label\n../folder-0/out.png,1", "outside the dataset"),
        ("file_name,label\n{outside},1", "outside the dataset"),
        ("file_name,label\nx/a.png,1\nx/a.png,2", "line 3 gives x/a.png the label '2'"),
        ("file_name,label\nx/a.png,0,5", "line 2 has 3 cells under a header of 2"),
        ('file_name,label\nx/a.png,"cat\ny/a.png,dog', "from line 2.*quotes"),
        ("file_name,label,Label\nx/a.png,1,2", "two columns named 'label'"),
        ('file_name,n\nx/a.png,"1,234"', "line 2.*decimals or of thousands"),
        ("file_name;n;m\nx/a.png;1.234;0,5", "line 2.*decimals or of thousands"),
    ],
)
def test_a_bad_table_is_explained(write, table, message):
    table = table.format(outside=write("out.png") / "out.png")
    with pytest.raises(InvalidDataset, match=message):
        Dataset.scan(write("x/a.png", "y/a.png", {"metadata.csv": table}))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"metadata.csv": "file_name,label\na.png,é".encode("utf-16")}, "not UTF-8"),
        ({"metadata.jsonl": '{"file_name": "a.png"}\n{oops'}, "line 2 is not JSON"),
        ({"metadata.jsonl": '["a.png"]'}, "line 1 must be one JSON object"),
        ({"metadata.csv": "file_name,label\na.png,cat\0"}, "not plain text"),
        ({"pairs.csv": "first,second\na.png,"}, "line 2 must name two images"),
        ({"pairs.csv": "first,second\na.png,z.png"}, "line 2 names 'z.png'"),
    ],
)
def test_other_bad_files_are_explained(write, files, message):
    with pytest.raises(InvalidDataset, match=message):
        Dataset.scan(write("a.png", files))


def test_unreadable_images_are_named_together(write):
    with pytest.raises(InvalidImage, match=r"b\.png is empty.*\nphone\.HEIC is not an image"):
        Dataset.scan(write("a.png", {"b.png": b"", "phone.HEIC": b"ftypheic"}))


def test_a_folder_without_images(write, tmp_path):
    with pytest.raises(InvalidDataset, match=r"no images.*'photos\.zip'"):
        Dataset.scan(write({"photos.zip": b""}))
    with pytest.raises(InvalidDataset, match=r"no file or folder at .*absent"):
        Dataset.scan(tmp_path / "absent")


def test_copies_share_a_label_unless_they_disagree(write):
    files = {"cat/1.png": 1, "dog/1.png": 1, "cat/2.png": 2, "2.png": 2, "dog/3.png": 3}
    dataset = Dataset.scan(write(files))
    assert classes(dataset) == {"cat/2.png": "cat", "2.png": "cat", "dog/3.png": "dog"}
    assert len(dataset.by_content(range(5))) == 3


def test_split_and_order_follow_content_alone(write):
    plain = Dataset.scan(write({f"{n}.png": n for n in range(400)}))
    labelled = Dataset.scan(write({f"class {n % 3}/{999 - n}.png": n for n in range(400)}))
    subset = Dataset.scan(write({f"{n}.png": n for n in range(100)}))
    assert held_out(plain) == held_out(labelled)
    assert held_out(subset) == held_out(plain) & {sample.digest for sample in subset.samples}
    assert 50 < len(held_out(plain)) < 110
    for dataset in (plain, labelled):
        order = [dataset.samples[row].digest for row in dataset.by_content(range(400), True)]
        assert order == sorted(held_out(plain))
    assert plain.images_digest == labelled.images_digest != subset.images_digest
    assert plain.digest != labelled.digest


@pytest.mark.parametrize("groups", [2, 5, 100])
def test_groups_stay_together_whatever_they_are_called(write, groups):
    def scanned(prefix):
        rows = "".join(f"{n:03}.png,{prefix}{n % groups}\n" for n in range(200))
        images = {f"{n:03}.png": n for n in range(200)}
        return Dataset.scan(write(images, {"metadata.csv": "file_name,group\n" + rows}))

    dataset = scanned("video ")
    sides = [sample.held_out for sample in dataset.samples]
    assert sides == sides[:groups] * (200 // groups)
    assert 0 < sum(sides) <= 120
    assert held_out(dataset) == held_out(scanned("clip "))
    assert not dataset.labelled


def test_groups_that_share_an_image_stay_together(write):
    images = {f"{n:03}.png": n // 6 * 5 + min(n % 6, 4) * (n % 6 < 5) for n in range(120)}
    rows = "".join(f"{n:03}.png,{n // 3}\n" for n in range(120))
    dataset = Dataset.scan(write(images, {"metadata.csv": "file_name,group\n" + rows}))
    sides = [sample.held_out for sample in dataset.samples]
    assert sides == [side for side in sides[::6] for _ in range(6)]
    assert any(sides)


def test_the_digest_covers_labels_and_pairs_but_not_names(write):
    def digest(table, names="ab", **more):
        images = {f"{names[0]}.png": 1, f"{names[1]}.png": 2}
        return Dataset.scan(write(images, {"metadata.csv": table}, more)).digest

    table = "file_name,x,y\na.png,1,0.5\nb.png,2,1234.5"
    assert digest(table) == digest("y;file_name;x\n1.234,5;c.png;2\n0,5;d.png;1", names="dc")
    assert digest(table) != digest(table, names="ba")
    assert digest(table) != digest(table, **{"pairs.csv": "a.png,b.png"})


def test_an_index_gives_the_dataset_back(write, tmp_path):
    dataset = Dataset.scan(write("cat/é.png", "dog/1.png", "dog/2.png", "masks/dog/1.png"))
    dataset.save_index(tmp_path / "index")
    Dataset.open(dataset.root, tmp_path / "index").save_index(tmp_path / "copy")
    opened = Dataset.open(dataset.root, tmp_path / "copy")
    assert list(opened.samples) == list(dataset.samples)
    assert (opened.digest, classes(opened)) == (dataset.digest, classes(dataset))
    assert [len(opened.own_masks(row)) for row in range(3)] == [0, 1, 0]
    assert opened.image(0).size == (8, 6)


def test_an_index_of_the_first_format_opens():
    folder = Path(__file__).parent
    dataset = Dataset.open(folder, folder / "format-1.index")
    assert classes(dataset) == {"cat/1.png": "cat", "dog/1.png": "dog"}
    assert dataset.own_masks(1).as_coco(6, 8)[0]["bbox"] == [0, 0, 8, 6]


def test_a_newer_or_damaged_index_is_refused(write, tmp_path, monkeypatch):
    dataset, path = Dataset.scan(write("a.png")), tmp_path / "index"
    with monkeypatch.context() as patch:
        patch.setattr(index, "INDEX_VERSION", 99)
        dataset.save_index(path)
    with pytest.raises(InvalidDataset, match=r"format 99.*Upgrade"):
        Dataset.open(dataset.root, path)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(InvalidDataset, match="damaged"):
        Dataset.open(dataset.root, path)


def test_a_file_that_changed_since_the_scan_is_noticed(write):
    dataset = Dataset.scan(write("a.png", "b.png"))
    (dataset.root / "b.png").replace(dataset.root / "a.png")
    with pytest.raises(InvalidDataset, match=r"a\.png has changed"):
        dataset.image(0)
    with pytest.raises(InvalidDataset, match=r"b\.png cannot be read"):
        dataset.image(1)


@pytest.mark.skipif("L3_TEST_DATA" not in os.environ, reason="L3_TEST_DATA is not set")
def test_office_31_amazon():
    dataset = Dataset.scan(Path(os.environ["L3_TEST_DATA"]) / "office31/amazon")
    assert len(dataset) == 2817 > len(dataset.by_content(range(2817)))
    assert len(read_classes(dataset, training=True).levels["label"]) == 31
    assert classes(dataset)["images/bike/frame_0001.jpg"] == "bike"
