"""Labels as people really keep them: tables of any name and form, and nested folders."""

import gzip
import io
import json

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from l3.data.dataset import Dataset
from l3.data.report import report_on
from l3.data.values import read_values
from l3.errors import InvalidDataset, InvalidSettings
from l3.tasks.causal.labels import read_causal_factors
from l3.tasks.classify.labels import read_classes
from l3.tasks.disentangle.labels import read_factors

KINDS = ["cat", "big dog", "cat", "big dog", "cat", "big dog"]
STEMS = [f"shot{n}" for n in range(6)]
IMAGES = [f"train_images/{stem}.png" for stem in STEMS]
WANTED = dict(zip(IMAGES, KINDS, strict=True))


def classes(dataset, training=False):
    labels = read_classes(dataset, training=training)
    names = (labels.levels["label"][code] for code in labels.column("label"))
    return dict(zip((dataset.samples[row].file_name for row in labels.rows), names, strict=True))


def lines(header, row, stems=STEMS, kinds=KINDS):
    rows = [
        row.format(n=n, stem=stem, kind=kind, cat=int(kind == "cat"), dog=int(kind != "cat"))
        for n, (stem, kind) in enumerate(zip(stems, kinds, strict=True))
    ]
    return "\n".join([header, *rows] if header else rows) + "\n"


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def as_parquet(**columns):
    parquet.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


def gzipped(text):
    return gzip.compress(text.encode())


def chosen(*choices, **flags):
    result = {"from_name": "animal", "type": "choices", "value": {"choices": choices}}
    return {"completed_by": 1, "result": [result], "was_cancelled": False, **flags}


def label_studio(annotations):
    """The full JSON export, with a list of annotations for each image."""
    return json.dumps([
        {"id": n, "annotations": own, "predictions": [chosen("fox")], "project": 1,
         "data": {"image": f"/data/upload/1/0a1b2c3{n}-{STEMS[n]}.png"}}
        for n, own in enumerate(annotations)
    ])  # fmt: skip


def passed_over(dataset):
    return " ".join(f"{own.what}: {own.why}." for own in report_on(dataset).reading.passed_over)


def held_out(dataset):
    return {sample.file_name for sample in dataset.samples if sample.held_out}


TABLES = {
    "kaggle": ("train.csv", lines("image_id,label", "{stem}.png,{kind}")),
    "no extension": ("labels.csv", lines("id,breed", "{stem},{kind}")),
    "another extension": ("gt.tsv", lines("Bild\tKlasse", "{stem}.JPG\t{kind}")),
    "class column": ("metadata.csv", lines("file_name,class,camera", "{stem}.png,{kind},c{n}")),
    "windows path": ("log.csv", lines("path,category", r"C:\Users\me\pics\{stem}.png,{kind}")),
    "url": ("export.csv", lines("image,choice", "https://example.com/a/{stem}.png,{kind}")),
    "no header": ("all.csv", lines("", "{stem}.png,{kind}")),
    "no header or extension": ("all.csv", lines("", "{stem},{kind}")),
    "class first": ("all.csv", lines("", "{kind};{stem}.png")),
    "pandas index": ("all.csv", lines(",species", "{stem}.png,{kind}")),
    "title": ("all.csv", "Pets,2024\n\n" + lines("Foto,Art", "{stem}.png,{kind}")),
    "number and name": ("a.csv", lines("file,class_id,class_name", "{stem}.png,{cat},{kind}")),
    "with records": (
        "a.csv",
        lines("file,species,owner,kg", "{stem}.png,{kind},{cat}@example.com,{n}.5"),
    ),
    "list": ("list.txt", lines("", "train_images/{stem}.png {kind}")),
    "list with no extension": ("variants.txt", lines("", "{stem} {kind}")),
    "list with a header": ("list.txt", lines("file label", "{stem}.png {kind}")),
    "one-hot": (
        "train_images/_classes.csv", lines("filename, cat, big dog", "{stem}.png, {cat}, {dog}")
    ),
    "one-hot floats": ("truth.csv", lines("image,cat,big dog", "{stem},{cat}.0,{dog}.0")),
    "json lines": ("data.jsonl", lines("", '{{"img": "{stem}.png", "target": "{kind}"}}')),
    "json records": ("a.json", json.dumps([{"image": k, "label": v} for k, v in WANTED.items()])),
    "json object": ("labels.json", json.dumps(WANTED, indent=2)),
    "json under a key": ("dataset.json", json.dumps({"labels": list(WANTED.items())})),
    "list of one class": ("a.jsonl", lines("", '{{"img": "{stem}.png", "labels": ["{kind}"]}}')),
    "label studio": ("a.csv", lines("image,choice", "/data/upload/1/0a1b2c3{n}-{stem}.png,{kind}")),
    "label studio in full": ("project-1.json", label_studio([[chosen(k)] for k in KINDS])),
    "gzipped": ("train.csv.gz", gzipped(lines("id,breed", "{stem},{kind}"))),
    "gzipped list": ("list.txt.gz", gzipped(lines("", "{stem}.png {kind}"))),
    "gzipped json": ("labels.json.gz", gzipped(json.dumps(WANTED))),
    "unpacked by a browser": ("train.csv.gz", lines("id,breed", "{stem},{kind}")),
    "signed link": ("a.csv", lines("url,label", "https://example.com/{stem}%2Epng?s=a/{n},{kind}")),
    "one-hot crosses": (
        "a.csv", lines("file;cat;big dog", "{stem};{cat};{dog}").replace(";1", ";x")
    ),
    "no header over names": ("a.tsv", lines("species\tkg", "{stem}.png\t{kind}\t{n}.5")),
    "lines in quotes": ("a.csv", lines('"file,label"', '"{stem}.png,{kind}"')),
    "another ending": ("labels.dat", lines("", "{stem}.png {kind}")),
    "json columns": ("a.json", json.dumps({"file": IMAGES, "label": dict(enumerate(KINDS))})),
    "json lines as json": ("a.json", lines("", '{{"img": "{stem}.png", "label": "{kind}"}}')),
    "dummies and folds": (
        "a.csv", lines("id,label_cat,label_big dog,fold", "{stem},{cat},{dog},1")
    ),
    "parquet": ("labels.parquet", as_parquet(path=IMAGES, label=KINDS)),
    "spreadsheet": (
        "Labels.xlsx",
        workbook(Notes=[["By eye"]], Pets=[["Pets"], [], ["Photo", "Class"], *WANTED.items()]),
    ),
}  # fmt: skip


@pytest.mark.parametrize("form", TABLES)
def test_a_table_of_any_name_and_form_gives_the_labels(write, form):
    name, table = TABLES[form]
    submission = {"sample_submission.csv": "image_id,label\nnew0.png,cat\nnew1.png,cat\n"}
    root = write(*IMAGES, "test_images/new0.png", "test_images/new1.png", {name: table}, submission)
    dataset = Dataset.scan(root)
    assert classes(dataset) == WANTED
    assert name in report_on(dataset).reading.classes_from
    assert "sample_submission.csv" in passed_over(dataset)


def test_label_studio_gives_only_finished_annotations_and_ground_truth_wins(write):
    annotations = [
        [chosen("cat"), chosen("cat")],
        [chosen("cat"), chosen("big dog", ground_truth=True)],
        [chosen("cat"), chosen("fox", was_cancelled=True)],
        [chosen("big dog")],
        [chosen("fox", was_cancelled=True)],
        [],
    ]
    dataset = Dataset.scan(write(*IMAGES, {"export.json": label_studio(annotations)}))
    assert classes(dataset) == {name: WANTED[name] for name in IMAGES[:4]}


def test_label_studio_annotators_who_disagree_are_named(write):
    export = label_studio([[chosen(kind), chosen("cat")] for kind in KINDS])
    with pytest.raises(InvalidDataset, match=r"shot1\.png the animal 'cat'.*'big dog'"):
        classes(Dataset.scan(write(*IMAGES, {"export.json": export})))


def test_a_gzipped_table_that_is_cut_short_or_too_large_is_named(write, monkeypatch):
    table = gzipped(lines("file,label", "{stem}.png,{kind}"))
    with pytest.raises(InvalidDataset, match=r"a\.csv\.gz is damaged"):
        classes(Dataset.scan(write(*IMAGES, {"a.csv.gz": table[:-12]})))
    monkeypatch.setattr("l3.data.formats.tables.MAX_WHOLE_BYTES", 50)
    with pytest.raises(InvalidDataset, match=r"a\.csv\.gz holds over"):
        classes(Dataset.scan(write(*IMAGES, {"a.csv.gz": table})))


def test_numbers_name_the_images_of_the_tables_own_split(write):
    images = [f"{side}/{n:03}.png" for side in ("train", "test") for n in range(1, 5)]
    rows = [["id", "diagnosis"], [1, 2], [2, 3], [3, 2], [4, 3]]
    dataset = Dataset.scan(write(*images, {"train.xlsx": workbook(Sheet=rows)}))
    assert classes(dataset) == dict(zip(images[:4], "2323", strict=True))


def test_tables_of_other_things_are_passed_over_and_named(write):
    images = {f"{KINDS[n % 2]}/{n}.png": n for n in range(12)}
    others = {
        "classes.csv": "id,name\n0,cat\n1,dog\n",
        "history.csv": "epoch,loss\n" + "".join(f"{n},0.{n}\n" for n in range(12)),
        "boxes.csv": "filename,class,xmin\n1.png,ear,3\n1.png,nose,5\n",
        "README.txt": 'See 1.png, "which is\na dog.\n\nThanks.\n',
        "notes.csv": "é;è".encode("cp1252"),
        "drive.mp4": b"",
    }
    dataset = Dataset.scan(write(images, others))
    assert classes(dataset) == {name: name.split("/")[0] for name in images}
    assert all(name in passed_over(dataset) for name in others)


def test_rows_of_absent_images_are_counted_and_never_given_to_a_namesake(write):
    table = "path,age\n" + "".join(
        f"/data/{who}/{n}.png,{age + n}\n"
        for who, age in (("ann", 10), ("bob", 20), ("eve", 30))
        for n in range(3)
    )
    images = ["set/ann/0.png", "set/ann/1.png", "set/bob/0.png", "set/bob/2.png"]
    dataset = Dataset.scan(write(*images, {"ages.csv": table}))
    assert read_values(dataset, training=True).values[:, 0].tolist() == [10, 11, 20, 22]
    assert "5 of the rows of ages.csv" in passed_over(dataset)


FOLDERS = [f"{'indoor' if n < 3 else 'outdoor'}/{stem}.png" for n, stem in enumerate(STEMS)]


@pytest.mark.parametrize(
    ("images", "files", "message", "options"),
    [
        (
            IMAGES,
            {"a.csv": lines("file,size,species", "{stem},{n},{kind}").replace(",1,", ",0,")
                .replace(",3,", ",2,").replace(",5,", ",4,")},
            "--label-column size.*--label-column species|species.*size",
            {"label_column": "Species"},
        ),
        (
            IMAGES,
            {"new.csv": lines("file,label", "{stem},{kind}"), "old.csv": "file,label\nshot0,pig"},
            r"old\.csv, line 2 gives .* 'pig', and new\.csv gives it 'cat'.*--labels FILE",
            {"labels": "new.csv"},
        ),
        (
            FOLDERS,
            {"a.csv": lines("file,species", "{stem},{kind}")},
            r"column species of a\.csv \(big dog, cat\).*the folders \(indoor, outdoor\)",
            {"labels": "a.csv"},
        ),
        (
            IMAGES,
            {"a.csv": lines("", "{stem}.png,{stem}x.png,{kind}")}
            | {f"side/{stem}x.png": 90 + n for n, stem in enumerate(STEMS)},
            r"a\.csv has several columns that name images.*--image-column",
            {"image_column": "left", "header": "left,right,label"},
        ),
        (
            IMAGES,
            {"a.csv": lines("file,label", "{stem}.png,{kind}é").encode("utf-16")}
            | {"b.csv": lines("file,label", "{stem}.png,{kind}")},
            r"a\.csv is not UTF-8",
            {"labels": "b.csv"},
        ),
        (
            [f"{FOLDERS[n].split('/')[0]}/{KINDS[n]}/{STEMS[n]}.png" for n in range(6)],
            {},
            r"indoor, outdoor \(--class-level 1\) or big dog, cat \(--class-level 2\)",
            {"class_level": 2},
        ),
    ],
    ids=["columns", "tables", "folders", "image columns", "encoding", "nested"],
)  # fmt: skip
def test_two_readings_are_named_and_an_option_settles_them(write, images, files, message, options):
    root = write(*images, files)
    unsettled = Dataset.scan(root)  # It can still be adapted to.
    assert report_on(unsettled).reading.fault
    with pytest.raises(InvalidDataset, match=message):
        read_classes(unsettled, training=True)
    assert classes(Dataset.scan(root, **options)) == dict(zip(images, KINDS, strict=True))


def test_a_table_that_contradicts_class_folders_is_not_believed_silently(write):
    images = [f"{kind}/{stem}.png" for stem, kind in zip(STEMS, KINDS, strict=True)]
    root = write(*images, {"old.csv": lines("file,label", "{stem},{kind}", kinds=sorted(KINDS))})
    with pytest.raises(InvalidDataset, match="--labels folders"):
        classes(Dataset.scan(root))
    assert list(classes(Dataset.scan(root, labels="folders")).values()) == sorted(KINDS)
    assert not Dataset.scan(root, labels="none").labelled


def test_a_list_that_agrees_with_class_folders_keeps_their_names(write):
    images = [f"{kind}/{stem}.png" for stem, kind in zip(STEMS, KINDS, strict=True)]
    dataset = Dataset.scan(write(*images, {"list.txt": lines("", "{kind}/{stem}.png {cat}")}))
    assert classes(dataset) == dict(zip(images, KINDS, strict=True))


def test_batches_are_no_rival_of_a_table_which_may_lie_elsewhere(write):
    images = [f"batch{n // 3}/{stem}.png" for n, stem in enumerate(STEMS)]
    table = {"pets.csv": lines("file,species", "{stem},{kind}")}
    assert list(classes(Dataset.scan(write(*images, table))).values()) == KINDS
    elsewhere = Dataset.scan(write(*images), labels=write(table) / "pets.csv")
    assert list(classes(elsewhere).values()) == KINDS


def test_a_list_of_several_columns_is_read_by_their_numbers(write):
    rows = "".join(f"{name}  {n % 3 / 2}   {KINDS[n]}\n" for n, name in enumerate(IMAGES))
    root = write(*IMAGES, {"labels.csv": rows.replace("big dog", "dog")})
    assert read_values(Dataset.scan(root), training=True).values[:3, 0].tolist() == [0, 0.5, 1]
    assert list(classes(Dataset.scan(root, label_column=2)).values()) == ["0", "0.5", "1"] * 2
    with pytest.raises(InvalidDataset, match=r"--label-column is '7'.*column_2, column_3"):
        classes(Dataset.scan(root, label_column=7))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"labels": "absent.csv"}, InvalidDataset, r"'absent\.csv'.*Give one of: a\.csv"),
        ({"labels": "../folder-0/a.csv"}, InvalidDataset, "has 0 such files"),
        ({"labels": "a.csv", "header": "x,y,z"}, InvalidDataset, "--header has 3 names"),
        ({"pixel_range": "9,1"}, InvalidSettings, "black must be lower"),
        ({"pages": "1,2,3,4"}, InvalidSettings, "pages"),
        ({"label": "a.csv"}, InvalidSettings, "label"),
    ],
)
def test_a_bad_option_is_explained(write, options, error, message):
    with pytest.raises(error, match=message):
        Dataset.scan(write(*IMAGES, {"a.csv": lines("", "{stem}.png,{kind}")}), **options)


@pytest.mark.parametrize(
    "pattern",
    [
        "{kind}/clip_{n:02}/0.png",
        "{kind}/part_{half}/{n}.png",
        "{kind}/v_{n}a/frames/0.png",
        "{kind}/2024-05-0{half}/{n}.png",
        "2024-05-0{half}/{kind}/{n}.png",
        "batch{half}/{kind}/{n}.png",
        "{kind}/{kind}/{n}.png",
        "{kind}/scene{half}/{n}.png",
        "{kind}/{side}/{n}.png",
        "seg_{side}/seg_{side}/{kind}/{n}.png",
        "{side}/{kind}/patient{n}/0.png",
    ],
)
def test_classes_are_found_among_nested_folders(write, pattern):
    wanted = {
        pattern.format(kind=kind, n=n, half=1 + n // 3, side="test" if n > 3 else "train"): kind
        for n, kind in enumerate(KINDS)
    }
    assert classes(Dataset.scan(write(*wanted))) == wanted


@pytest.mark.parametrize(
    "folder",
    ["no_label", "Unlabeled", "_unlabelled", "not_labeled", "unlabeled_images", "-1", "test"],
)
def test_a_folder_of_unlabelled_images_is_no_class(write, folder):
    dataset = Dataset.scan(write("cup/1.png", "pen/1.png", f"{folder}/1.png"))
    assert classes(dataset) == {"cup/1.png": "cup", "pen/1.png": "pen"}
    assert report_on(dataset).labelled == 2


@pytest.mark.parametrize("names", ["control test", "test_tube train_station", "bus train truck"])
def test_classes_may_be_named_like_splits(write, names):
    wanted = {f"{name}/{n}.png": name for name in names.split() for n in range(2)}
    dataset = Dataset.scan(write(*wanted))
    assert (classes(dataset), dataset.index.has_own_split) == (wanted, False)


def column(write, cells, header="label"):
    rows = "".join(f"p{n}.png\t{cell}\n" for n, cell in enumerate(cells))
    images = (f"p{n}.png" for n in range(len(cells)))
    return Dataset.scan(write(*images, {"metadata.csv": f"file_name\t{header}\n{rows}"}))


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [
        ("-1 0 1 2", "0 1 2"),
        ("-1.0 0.0 1.0", "0 1"),
        ("\N{MINUS SIGN}1 1 2", "1 2"),
        ("-1 cat dog unlabeled", "cat dog"),
        ("? N/A nan - cat None", "cat None"),
        ("+ -", "+ -"),
        ("[0,0,1] [1,0,0]", "2 0"),
        ("-1 1", "-1 1"),
        ("-2 -1 0", "-2 -1 0"),
    ],
)
def test_minus_one_is_no_label_unless_classes_are_signed(write, cells, wanted):
    dataset = column(write, cells.split())
    assert list(classes(dataset).values()) == wanted.split()
    assert sorted(report_on(dataset).classes) == sorted(wanted.split())


def test_minus_one_is_a_value(write):
    assert read_values(column(write, [-1, 0, 1]), training=True).values.tolist() == [[-1], [0], [1]]


@pytest.mark.parametrize("mark", ["|", "; ", ",", " ", "+"])
def test_several_classes_in_a_cell_are_refused(write, mark):
    with pytest.raises(InvalidDataset, match="Each image needs one class"):
        classes(column(write, ["rust", "scab", f"rust{mark}scab"]))
    assert len(classes(column(write, ["rust", "scab", f"black{mark}rot"]))) == 3


def test_several_marks_in_one_hot_columns_are_refused(write):
    with pytest.raises(InvalidDataset, match=r"The classes are ambiguous.*rust.*scab"):
        classes(column(write, ["1\t0", "0\t1", "1\t1", "1\t0"], "rust\tscab"))


@pytest.mark.parametrize("minus", "\N{MINUS SIGN}\N{EN DASH}\N{FULLWIDTH HYPHEN-MINUS}")
def test_a_typographic_minus_is_a_minus(write, minus):
    dataset = column(write, [f"{minus}1,5\t1", f"{minus}2\t2", "3\t3"], "yaw\tdistance")
    assert read_values(dataset, training=True).values[:, 1].tolist() == [-1.5, -2, 3]


@pytest.mark.parametrize("unit", ["°", " deg", " mm", "%", " km/h"])
def test_numbers_may_carry_one_unit(write, unit):
    dataset = column(write, [f"-1,5{unit}\t1", f"2{unit}\t2", "3\t3"], "yaw\tdistance")
    assert read_values(dataset, training=True).values[:, 1].tolist() == [-1.5, 2, 3]


def test_two_units_in_a_column_are_refused(write):
    with pytest.raises(InvalidDataset, match="'gap' has both cm and mm"):
        read_values(column(write, ["1 mm\t1", "2 cm\t2"], "gap\tdistance"), training=True)


SIDES = ["train"] * 4 + ["val", "test"]


@pytest.mark.parametrize(
    "form", ["folders", "Folders_set", "class first", "column", "tables", "lists"]
)
def test_a_test_or_validation_part_is_held_out_whole(write, form):
    rows = list(zip(STEMS, KINDS, SIDES, strict=True))
    pattern = {
        "folders": "{2}/{1}/{0}.png",
        "Folders_set": "{2}_set/{1}/{0}.png",
        "class first": "{1}/{2}/{0}.png",
    }.get(form, "{1}/{0}.png")
    images, files = [pattern.format(*row) for row in rows], {}
    if form == "column":
        files["all.csv"] = "id,split\n" + "".join(f"{stem},{side}\n" for stem, _, side in rows)
    for side in set(SIDES) if form in ("tables", "lists") else ():
        own = [(stem, kind) for stem, kind, its in rows if its == side]
        if form == "tables":
            files[f"{side}.csv"] = "file,label\n" + "".join(f"{s}.png,{k}\n" for s, k in own)
        else:
            files[f"meta/{side}.txt"] = "".join(f"{kind}/{stem}\n" for stem, kind in own)
    dataset = Dataset.scan(write(*images, files))
    assert held_out(dataset) == set(images[4:])
    assert classes(dataset) == dict(zip(images, KINDS, strict=True))


def test_a_class_that_only_the_test_folder_has_is_not_trained_on(write):
    dataset = Dataset.scan(write("train/a/1.png", "train/b/1.png", "test/a/1.png", "test/c/1.png"))
    assert read_classes(dataset, training=True).levels == {"label": ["a", "b"]}
    assert "test/c/1.png" not in classes(dataset, training=True)


def test_an_unlabelled_test_folder_leaves_some_training_images_to_score(write):
    images = [f"train/{KINDS[n % 2]}/p{n}.png" for n in range(40)]
    assert 0 < len(held_out(Dataset.scan(write(*images, "test/new.png"))) & set(images)) < 20


def test_a_dataset_that_is_all_test_is_used_whole(write):
    dataset = Dataset.scan(
        write(*(f"{side}/p{n}.png" for side in ("val", "test") for n in range(9)))
    )
    assert not dataset.index.has_own_split


def test_a_check_set_takes_its_augmented_copies_out_of_a_target(write):
    def copy(picture, number):
        return f"shot{picture}_jpg.rf.{picture:016x}{number:016x}.png"

    target = Dataset.scan(write(*(copy(n // 2, n) for n in range(12)), "0.png"))
    left = target.without(Dataset.scan(write(f"cat/{copy(1, 99)}", "dog/0.png")))
    gone = {s.file_name for s in target.samples} - {s.file_name for s in left.samples}
    assert gone == {copy(1, 2), copy(1, 3)}


def test_bad_images_are_skipped_on_request_and_listed(write):
    table = {"metadata.csv": lines("file_name,label", "{stem}.png,{kind}")}
    pairs = {"pairs.csv": "shot0.png,shot1.png\nshot1.png,shot2.png\n"}
    root = write(*IMAGES[1:], {IMAGES[0]: b"<html>"}, table, pairs, f"masks/{IMAGES[0]}")
    with pytest.raises(InvalidDataset, match=r"(?s)shot0\.png is not an image.*--skip-bad"):
        Dataset.scan(root)
    dataset = Dataset.scan(root, skip_bad=True)
    assert classes(dataset) == dict(list(WANTED.items())[1:])
    assert len(dataset.index.pairs) == 1
    (skipped,) = report_on(dataset).reading.skipped
    assert skipped.startswith(IMAGES[0])


def test_records_about_files_are_not_factors_unless_they_are_named(write):
    header = "a\tb\tcontact\tphotographer\tpatient_id\tsource"
    cells = [
        f"{n % 3}\t{n % 2}\t{n % 2}@example.com\tp{n % 4}\t{n // 2}\thttps://example.com/{n % 2}"
        for n in range(30)
    ]
    dataset = column(write, cells, header)
    assert list(read_causal_factors(dataset, training=True).levels) == ["a", "b"]
    assert list(read_values(dataset, training=True).levels) == ["a", "b"]
    assert all(name in passed_over(dataset) for name in header.split()[2:])
    chosen = Dataset.scan(dataset.root, label_column=["a", "photographer"])
    assert list(read_causal_factors(chosen, training=True).levels) == ["a", "photographer"]


def test_a_column_that_the_pairs_contradict_is_no_factor(write):
    rows = [f"p{n}.png,{n % 2},{n % 3},{n // 40},site {'abc'[n // 4 % 3]}" for n in range(40)]
    files = {
        "metadata.csv": "\n".join(["file_name,a,b,c,place", *rows]),
        "pairs.csv": "".join(f"p{n}.png,p{n + 1}.png\n" for n in range(39)),
    }
    dataset = Dataset.scan(write(*(f"p{n}.png" for n in range(40)), files))
    assert list(read_factors(dataset, training=True).levels) == ["a", "b"]


@pytest.mark.parametrize("name", ["sample.csv", "sample_sub.csv", "samplesubmission.csv"])
def test_an_example_submission_of_any_name_gives_no_labels(write, name):
    files = {"train.csv": lines("id,label", "{stem},{kind}"), name: "id,label\na,cat\nb,cat\n"}
    dataset = Dataset.scan(write(*IMAGES, "test/a.png", "test/b.png", files))
    assert classes(dataset) == WANTED
    assert name in passed_over(dataset)


def test_a_models_results_are_no_rival_of_the_labels(write):
    files = {
        "pets.csv": lines("file,species", "{stem},{kind}"),
        "results.csv": lines("file,label,confidence", "{stem},{kind},0.{n}", kinds=sorted(KINDS)),
    }
    assert classes(Dataset.scan(write(*IMAGES, files))) == WANTED


@pytest.mark.parametrize("header", ["GalaxyID,label", "Bildnummer,Klasse", "id,label"])
@pytest.mark.parametrize("number", ["{n}", "{n}.0"])
def test_numbers_under_any_header_name_the_images_of_the_part_that_has_them(write, header, number):
    images = [f"train/{n:03}.png" for n in range(6)]
    others = [f"test/{n:03}.png" for n in range(3, 20)]
    dataset = Dataset.scan(write(*images, *others, {"a.csv": lines(header, number + ",{kind}")}))
    assert classes(dataset) == dict(zip(images, KINDS, strict=True))


def test_a_whole_sets_table_labels_a_small_part_of_it(write):
    absent = "".join(f"other{n},cat\n" for n in range(4000))
    table = "id,label\n" + absent + lines("", "{stem},{kind}")
    assert classes(Dataset.scan(write(*IMAGES, {"all.csv": table}))) == WANTED


def test_lists_with_the_class_first_or_their_length_on_top_are_read(write):
    wanted = {name: str(int(kind == "cat")) for name, kind in WANTED.items()}
    first = write(*IMAGES, {"a.txt": lines("", "{cat} train_images/{stem}.png")})
    assert classes(Dataset.scan(first)) == wanted
    celeba = write(*IMAGES, {"a.txt": lines("6\nCat Dog Old", "{stem}.png  {cat}  {dog} -1")})
    assert classes(Dataset.scan(celeba, label_column="Cat")) == wanted
    timed = write(*IMAGES, {"a.txt": lines("", "{stem}.png {n}.5,2018-07-01 17:09:0{n}")})
    assert read_values(Dataset.scan(timed), training=True).values[:2, 0].tolist() == [0.5, 1.5]


@pytest.mark.parametrize(
    ("folders", "name", "table"),
    [
        (["cat", "dog"], "test.csv", "file,label\na.png,cat\nb.png,dog\n"),
        (["cat", "dog"], "test/metadata.csv", "file_name,label\na.png,cat\nb.png,dog\n"),
        (["n01", "n02"], "test/notes.txt", "a.png\tn01\t3\t60\nb.png\tn02\t5\t61\n"),
        (["00000", "00001"], "GT.csv", "Filename;Width;ClassId\na.png;1;0\nb.png;0;1\n"),
    ],
)
def test_a_table_completes_class_folders(write, folders, name, table):
    wanted = {f"train/{folder}/p{n}.png": folder for folder in folders for n in range(2)}
    wanted |= dict(zip(["test/a.png", "test/b.png"], folders, strict=True))
    dataset = Dataset.scan(write(*wanted, {name: table}))
    assert classes(dataset, training=True) == wanted
    assert held_out(dataset) == {"test/a.png", "test/b.png"}


@pytest.mark.parametrize(
    "parts", ["rps rps-test-set", "train_augmented test", "Training PublicTest", "train val test_b"]
)
def test_a_part_is_known_by_the_classes_that_it_shares(write, parts):
    wanted = {f"{part}/{kind}/0.png": kind for part in parts.split() for kind in ("a", "b")}
    dataset = Dataset.scan(write(*wanted))
    assert (classes(dataset), held_out(dataset)) == (wanted, set(list(wanted)[2:]))


@pytest.mark.parametrize(
    ("header", "train", "test"),
    [("Usage", "Training", "PublicTest"), ("is_valid", "False", "True"), ("is_train", "1", "0")],
)
def test_a_column_of_any_name_gives_the_split(write, header, train, test):
    rows = [f"{STEMS[n]},{KINDS[n]},{train if n < 4 else test}" for n in range(6)]
    dataset = Dataset.scan(write(*IMAGES, {"a.csv": "\n".join([f"id,pet,{header}", *rows])}))
    assert (classes(dataset), held_out(dataset)) == (WANTED, set(IMAGES[4:]))


def test_a_test_part_that_lacks_what_is_learnt_leaves_training_images_to_score(write):
    images = [f"train/p{n}.png" for n in range(20)]
    tables = {
        "train.csv": "id,size,age\n" + "".join(f"p{n},{n}.5,{n}\n" for n in range(20)),
        "test.csv": "id,size\n" + "".join(f"q{n},{n}.5\n" for n in range(30)),
    }
    dataset = Dataset.scan(write(*images, *(f"test/q{n}.png" for n in range(30)), tables))
    assert held_out(dataset) & set(images)
    assert "age" in read_values(dataset, training=True).levels
    sorted_images = [f"train/{KINDS[n % 2]}/p{n}.png" for n in range(20)]
    dataset = Dataset.scan(write(*sorted_images, "test/unknown/q.png"))
    assert held_out(dataset) & set(sorted_images)
    assert set(classes(dataset).values()) == set(KINDS)


@pytest.mark.parametrize(
    "form", ["-{}.5 mm", "$-{}.5", "-{}.5 V", "'-{}.5", "\N{MINUS SIGN} {}.5", "({}.5)", "{}.5-"]
)
def test_a_long_column_of_typed_numbers_is_learnt(write, form):
    dataset = column(write, [f"{form.format(n)}\t{n}" for n in range(30)], "gap\tdistance")
    assert read_values(dataset, training=True).levels["gap"] == ["-29.5", "-0.5"]


def test_a_one_hot_column_may_be_named_target(write):
    dataset = column(write, ["1\t0\t0", "0\t1\t0", "0\t0\t1"], "target\tclutter\ttrain")
    assert list(classes(dataset).values()) == ["target", "clutter", "train"]


def test_a_test_folder_that_turns_out_to_be_no_class_is_held_out(write):
    images = [f"{'lab' if n < 4 else 'test'}/{stem}.png" for n, stem in enumerate(STEMS)]
    dataset = Dataset.scan(write(*images, {"a.csv": lines("id,label", "{stem},{kind}")}))
    assert held_out(dataset) == set(images[4:])
    nested = [f"{part}/{kind}/0.png" for part in ("lab", "test") for kind in "ab"]
    assert held_out(Dataset.scan(write(*nested), class_level=2)) == set(nested[2:])


def test_folders_and_a_table_that_do_not_complete_each_other(write):
    images = [f"train/{kind}/{n}.png" for kind in ("cat", "dog") for n in range(2)]
    root = write(*images, "test/a.png", "test/b.png", {"test.csv": "file,label\na,0\nb,1\n"})
    with pytest.raises(InvalidDataset, match="--labels folders"):
        classes(Dataset.scan(root))
    table = "file,site,label\na,north,cat\nb,south,dog\nc,north,dog\nd,north,dog\n"
    dataset = Dataset.scan(
        write("north/a.png", "south/b.png", "c.png", "north/d.png", {"a.csv": table})
    )
    assert set(classes(dataset).values()) == {"cat", "dog"}


def test_images_and_their_depth_maps_are_not_two_classes(write):
    files = [f"{folder}/{stem}.png" for folder in ("images", "depth") for stem in STEMS]
    assert not Dataset.scan(write(*files)).labelled
