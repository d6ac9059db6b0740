import itertools

import numpy as np
import pytest

from l3.data.dataset import Dataset
from l3.errors import InvalidDataset
from l3.tasks.classify.labels import read_classes
from l3.tasks.disentangle.labels import read_factors

GRID = list(itertools.product(range(4), range(3), range(3), range(2)))


@pytest.fixture
def tabled(write):
    def tabled(header, rows, **files):
        lines = [f"{n:03}.png;" + ";".join(map(str, row)) for n, row in enumerate(rows)]
        table = "\n".join([f"file_name;{header}", *lines])
        images = {f"{n:03}.png": n for n in range(len(rows))}
        return Dataset.scan(write(images, {"metadata.csv": table}, files))

    return tabled


def chain(count):
    return {"pairs.csv": "".join(f"{n:03}.png,{n + 1:03}.png\n" for n in range(count - 1))}


def for_training(dataset):
    labels = read_factors(dataset, training=True)
    return labels.renumbered(dataset.by_content(labels.rows, held_out=False))


@pytest.mark.parametrize(
    ("header", "values", "message"),
    [
        ("owner", ["a", "b"], "`label` column.*columns are: owner"),
        ("label", ["", ""], "has no labels"),
        ("label", ["a", "a"], r"at least 2 classes.*\['a'\]"),
        ("label", ["0,5", "2"], "continuous values such as 0.5"),
        ("label", ["[1]", "[2, 3]"], "Each image needs one class"),
        ("label", ["Cat", "cat"], "both 'Cat' and 'cat'"),
    ],
)
def test_labels_that_classify_cannot_use(tabled, header, values, message):
    with pytest.raises(InvalidDataset, match=message):
        read_classes(tabled(header, [[value] for value in values * 10]), training=True)


def test_whole_numbers_are_classes_and_blanks_are_unlabelled(tabled):
    labels = read_classes(tabled("label", [["10.0"], [""], ["2"], ["2.0"]]), training=False)
    assert labels.levels == {"label": ["2", "10"]}
    assert (labels.rows.tolist(), labels.column("label").tolist()) == ([0, 2, 3], [1, 0, 0])


def test_a_class_that_is_held_out_whole_stays_a_class(tabled):
    sides = [sample.held_out for sample in tabled("label", [["a"]] * 30).samples]
    dataset = tabled("label", [["c" if side else "ab"[n % 2]] for n, side in enumerate(sides)])
    assert read_classes(dataset, training=True).levels == {"label": ["a", "b", "c"]}
    assert read_classes(dataset, training=False).levels == {"label": ["a", "b", "c"]}


def test_factor_levels_have_one_spelling_and_rise(tabled):
    rows = [["10", "red"], ["2,0", "blue"], ["02", "red"], ["-0,50", "red"], ["n/a", "red"]]
    labels = read_factors(tabled("Camera Height;colour", rows), training=False)
    assert labels.levels == {"camera_height": ["-0.5", "2", "10"], "colour": ["blue", "red"]}
    assert labels.codes.tolist() == [[2, 1], [1, 0], [1, 1], [0, 1]]


def test_ids_captions_and_notes_are_not_factors(tabled):
    rows = [[n, f"picture {n}", "check" * (n == 3), *row] for n, row in enumerate(GRID)]
    labels = read_factors(tabled("id;caption;note;a;b;c;d", rows), training=False)
    assert (list(labels.levels), len(labels)) == (list("abcd"), len(GRID))


def test_a_word_among_numbers_is_refused(tabled):
    with pytest.raises(InvalidDataset, match="'a' holds numbers, and also '3O'"):
        read_factors(tabled("a", [[1], [2], ["3O"]]), training=False)


def test_derived_pairs_differ_in_exactly_two_factors(tabled):
    dataset = tabled("a;b;c;d", GRID)
    labels = for_training(dataset)
    first, second = np.array(GRID)[labels.rows[labels.pairs.T]]
    assert ((first != second).sum(axis=1) == 2).all()
    assert len(np.unique(first != second, axis=0)) == 6
    assert set(labels.pairs.ravel()) == set(range(len(labels)))
    assert not any(dataset.samples[row].held_out for row in labels.rows)


def test_given_pairs_need_no_factors_but_scoring_does(tabled):
    dataset = tabled("", [[]] * 40, **chain(40))
    labels = for_training(dataset)
    kept = [not sample.held_out for sample in dataset.samples]
    assert labels.levels == {}
    assert sorted(np.sort(labels.rows[labels.pairs]).tolist()) == [
        [n, n + 1] for n in range(39) if kept[n] and kept[n + 1]
    ]
    with pytest.raises(InvalidDataset, match="a column in metadata"):
        read_factors(dataset, training=False)


def test_a_pair_survives_through_another_copy_of_its_image(write):
    images = {f"{n:03}.png": n for n in range(40)} | {f"copy/{n:03}.png": n for n in range(40)}
    dataset = Dataset.scan(write(images, chain(40)))
    labels = read_factors(dataset, training=True)
    copies = labels.renumbered(range(79, 39, -1))
    assert copies.rows.tolist() == list(range(79, 39, -1))
    assert len(labels.pairs) > 10
    assert (copies.rows[copies.pairs] == labels.rows[labels.pairs] + 40).all()
    assert len(labels.renumbered(range(0, 40, 2)).pairs) == 0


@pytest.mark.parametrize(
    ("header", "rows", "files", "message"),
    [
        ("a", [[n % 2] for n in range(20)], {}, "Give pairs.csv, or at least two factor"),
        ("a;b;c", [[n] * 3 for n in range(20)], {}, "0 pairs differ in exactly two"),
        ("a;b;c;d", GRID, chain(2), "Of the 1 pairs in pairs.csv"),
    ],
)
def test_too_few_pairs(tabled, header, rows, files, message):
    with pytest.raises(InvalidDataset, match=message):
        read_factors(tabled(header, rows, **files), training=True)


def test_the_order_of_columns_changes_nothing(tabled):
    forward = for_training(tabled("a;b;c;d", GRID))
    backward = for_training(tabled("d;c;b;a", [row[::-1] for row in GRID]))
    assert list(forward.levels.items()) == list(backward.levels.items())
    assert np.array_equal(forward.codes, backward.codes)
    assert np.array_equal(forward.pairs, backward.pairs)
