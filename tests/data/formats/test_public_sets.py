import json
import tracemalloc
import zipfile

import numpy as np
import pytest

from l3.data.dataset import Dataset
from l3.data.formats import mpi3d
from l3.engine.validate.datasets import training_labels
from l3.errors import InvalidDataset, InvalidSettings
from l3.tasks.causal.labels import read_causal_factors
from l3.tasks.disentangle.labels import read_factors

TABLE = {"metadata.csv": "file_name,Light Angle,shadow\na.png,1,2\nb.png,3,4"}
SHADOW = "Ocrahedron_red_Size_2_LightPosition_13_LightColor_blue_ShadowArea_1.25_FloorColor_grey"


def first_labels(dataset):
    levels = dataset.index.levels.items()
    return {n: v[code] for (n, v), code in zip(levels, dataset.index.codes[0], strict=True)}


@pytest.mark.parametrize(
    ("name", "labels", "edges"),
    [
        ("a_12_3_40_7", {"ball": "12", "height": "3", "flow": "40", "hole": "7"}, 3),
        ("a_-12_100_6_9", {"angle": "-12", "light": "100", "shadow_position": "9"}, 4),
        (SHADOW, {"shape": "Octahedron", "shadow_area": "1.25", "floor_colour": "grey"}, 4),
        (
            f"{SHADOW}_Brightest_X_31_Y_140_RGB_ (190, 215, 215)",
            {"floor_colour": "grey", "brightest_point": "31"},
            5,
        ),
    ],
)
def test_labels_are_read_from_names(write, name, labels, edges):
    dataset = Dataset.scan(write(f"train/{name}.png"))
    assert labels.items() <= first_labels(dataset).items()
    assert len(dataset.index.graph) == edges
    assert set(np.ravel(dataset.index.graph)) <= set(dataset.columns)


def test_a_scene_in_both_folders_stays_on_one_side(write):
    names = [f"{folder}/a_{n}_3_40_7.png" for folder in ("test", "train") for n in range(40)]
    held_out = Dataset.scan(write(*names[30:])).index.held_out
    assert held_out[:10].all()
    assert sorted(held_out[10:]) == [False] * 30 + [True] * 10


def test_a_split_of_ones_own_keeps_the_labels_in_names(write):
    table = {"metadata.csv": "file_name,held_out\na_1_3_4_7.png,true\na_2_3_5_8.png,true"}
    dataset = Dataset.scan(write("a_1_3_4_7.png", "a_2_3_5_8.png", table))
    assert dataset.columns == ["ball", "height", "flow", "hole"]
    with pytest.raises(InvalidDataset, match="holds out every image"):
        training_labels("disentangle", dataset)


def test_a_stray_name_labels_nothing(write):
    assert not Dataset.scan(write("a_1_2_3_4.png", "b.png", "c.png")).labelled


@pytest.mark.parametrize(
    "graph",
    [
        '\ufeff{"edges": [["Light Angle", "shadow"], ["light_angle", "shadow"]]}',
        '[["light_angle", "shadow"]]',
        '{"nodes": [], "links": [{"source": "light_angle", "target": "shadow"}]}',
    ],
)
def test_a_graph_as_people_write_it(write, graph, tmp_path):
    dataset = Dataset.scan(write("a.png", "b.png", TABLE, {"graph.json": graph}))
    dataset.save_index(tmp_path / "index")
    reopened = Dataset.open(dataset.root, tmp_path / "index")
    assert read_causal_factors(reopened, training=False).graph == [["light_angle", "shadow"]]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ([["shadow", "sun"]], "'sun', which is not a label column"),
        ([["shadow", "light_angle"], ["light_angle", "shadow"]], "cycle"),
        ([["shadow", "shadow"]], "cycle"),
        ([[0, 1], [0, 0]], "must be like"),
        ({"shadow": "light_angle"}, "must be like"),
    ],
)
def test_bad_graphs_are_explained(write, graph, message):
    with pytest.raises(InvalidDataset, match=message):
        Dataset.scan(write("a.png", "b.png", TABLE, {"graph.json": json.dumps(graph)}))


def test_a_dataset_may_set_its_split(write):
    table = "file_name,Held Out\na.png,TRUE\nb.png,0\nc.png,\n"
    dataset = Dataset.scan(write("a.png", "b.png", "c.png", {"metadata.csv": table}))
    assert (dataset.index.held_out.tolist(), dataset.columns) == ([True, False, False], [])
    with pytest.raises(InvalidDataset, match="'maybe'"):
        Dataset.scan(write("a.png", {"metadata.csv": "file_name,held_out\na.png,maybe"}))


def write_npz(path, rows, look, save=np.savez):
    """One-pixel frames that spell their row."""
    pixels = (np.arange(rows) + (look << 22)).astype(">u4").view(np.uint8).reshape(rows, 1, 1, 4)
    save(path, images=pixels[..., 1:].copy())
    return path


def test_mpi3d_keeps_rows_factors_pairs_and_one_split(tmp_path):
    sides = []
    for look, seed, save in [(0, 0, np.savez), (1, 0, np.savez_compressed), (2, 1, np.savez)]:
        file = write_npz(tmp_path / f"{look}.npz", 1_036_800, look, save)
        mpi3d.write_sample(file, 400, seed, tmp_path / str(look))
        dataset = Dataset.scan(tmp_path / str(look))
        rows = [int.from_bytes(dataset.image(n).tobytes()) - (look << 22) for n in range(400)]
        labels = read_factors(dataset, training=True)
        levels = [np.array(labels.levels[n], int)[labels.column(n)] for n in mpi3d.FACTORS]
        assert np.ravel_multi_index(levels, (6, 6, 2, 3, 3, 40, 40)).tolist() == rows
        first, second = labels.codes[labels.pairs.T]
        assert set((first != second).sum(axis=1)) == {2}
        assert len(labels.pairs) >= 310
        assert dataset.index.held_out.tolist() == list(map(mpi3d.is_held_out, rows))
        sides.append(rows)
    assert sides[0] == sides[1] != sides[2]


def test_mpi3d_is_never_loaded_whole(tmp_path):
    shape = (460_800, 16, 16, 3)
    with (
        zipfile.ZipFile(
            tmp_path / "big.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive,
        archive.open("images.npy", "w") as stream,
    ):
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(stream, header)
        for _ in range(100):
            stream.write(bytes(np.prod(shape) // 100))
    tracemalloc.start()
    mpi3d.write_sample(tmp_path / "big.npz", 20, 0, tmp_path / "out")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < np.prod(shape) / 4


def test_what_is_not_mpi3d_is_explained_and_leaves_nothing(tmp_path):
    good, out = write_npz(tmp_path / "good.npz", 460_800, 0), tmp_path / "out"
    (tmp_path / "cut.npz").write_bytes(good.read_bytes()[:5000])
    np.savez(tmp_path / "other.npz", x=np.zeros(3))
    np.savez(tmp_path / "objects.npz", images=np.array([{}]))
    write_npz(tmp_path / "short.npz", 100, 0)
    for name in ("cut", "other", "objects", "short"):
        with pytest.raises(InvalidDataset, match=name):
            mpi3d.write_sample(tmp_path / f"{name}.npz", 20, 0, out)
    with pytest.raises(InvalidSettings, match="460,800"):
        mpi3d.write_sample(good, 460_801, 0, out)
    with pytest.raises(InvalidDataset, match="l3 mpi3d"):
        Dataset.scan(good)
    assert not out.exists()
