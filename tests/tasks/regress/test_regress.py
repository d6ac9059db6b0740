import math

import numpy as np
import pytest
import torch
from harness import write_dials
from PIL import Image

import l3
from l3 import catalog
from l3.data.values import read_values
from l3.engine.validate.datasets import training_labels
from l3.engine.validate.settings import train_settings
from l3.errors import InvalidDataset, InvalidSettings
from l3.tasks.regress.scales import Scales
from l3.tasks.regress.task import Values


def errors(checkpoint, dataset):
    return {score.name: score for score in l3.evaluate(checkpoint, dataset)}


@pytest.fixture(scope="module")
def dials(tmp_path_factory):
    root = tmp_path_factory.mktemp("dials")
    return (
        l3.Dataset.scan(write_dials(root / "source", 400, seed=0)),
        l3.Dataset.scan(write_dials(root / "target", 120, seed=1, ground=190)),
    )


def test_l3_reads_an_angle_across_its_seam_and_in_another_look(dials):
    source, target = dials
    trained = l3.train(source, "regress", settings={"angles": "Yaw", "steps": 1500})
    adapted = l3.adapt(trained, target)
    scores = errors(adapted, target)
    assert scores["mae/yaw"].value < 6
    assert scores["mae/reach_mm"].value < 12  # It runs from 1,000 to 1,100.
    assert scores["mae/yaw"].interval[0] < scores["mae/yaw"].value < scores["mae/yaw"].interval[1]
    assert scores["rmse/yaw"].value >= scores["mae/yaw"].value
    said = catalog.find_task("regress").notices(trained.manifest)
    assert said == ["The angle yaw is taken to be in degrees."]

    true = read_values(target, training=False).values
    rows = l3.Predictor(adapted).predict_dataset(target)
    yaw = np.array([row["values"]["yaw"] for row in rows])
    assert (np.abs(yaw) <= 180).all()
    seam = np.abs(true[:, 1]) > 165
    assert seam.sum() > 3
    assert (np.abs(yaw[seam]) > 150).all()


def test_the_sides_of_a_wide_frame_are_seen(tmp_path):
    """A centre crop of 640 by 480 loses all left of x = 80, and that is where the spot moves."""
    rows = ["file_name,height"]
    for index in range(80):
        pixels = np.zeros((480, 640, 3), np.uint8)
        pixels[5 * index : 5 * index + 80, :70] = 255
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
        rows.append(f"{index}.png,{index / 10}")
    (tmp_path / "metadata.csv").write_text("\n".join(rows))
    dataset = l3.Dataset.scan(tmp_path)
    trained = l3.train(dataset, "regress", "source-only", {"steps": 200, "size": 32})
    assert trained.manifest.crop == "none"
    assert errors(trained, dataset)["mae/height"].value < 0.4


@pytest.mark.parametrize(
    ("low", "high", "given", "turn", "near_seam"),
    [
        (0, 359, None, 360, (359, 1)),
        (-3.14, 3.14, None, math.tau, (3.1, -3.1)),
        (-5, 5, None, 360, (179, -179)),
        (0, 0.99, 1, 1, (0.99, 0.01)),
    ],
)
def test_angles_wrap_in_their_own_unit(low, high, given, turn, near_seam):
    scales = Scales({"a": [str(low), str(high)], "x": ["1e9", "1000000001"]}, {"a": given})
    assert scales.turns == {"a": turn}
    values = np.array([[near_seam[0], 1e9 + 0.25], [near_seam[1], 1e9 + 1]])
    assert scales.errors(values, values[::-1])[0, 0] < turn / 40
    restored = Values(scales)(torch.from_numpy(scales.encode(values)).float())
    np.testing.assert_allclose(restored, values, atol=1e-3, rtol=0)


def table(folder, text):
    for index in range(text.count("\n")):
        Image.new("RGB", (8, 8), (index, 0, 0)).save(folder / f"{index}.png")
    (folder / "metadata.csv").write_text(text)
    return l3.Dataset.scan(folder)


@pytest.mark.parametrize(
    ("name", "low", "high", "doubt"),
    [
        ("yaw", -3, 3, "degrees, radians or turns"),
        ("yaw", -5, 5, "degrees, radians or turns"),
        ("yaw", 0, 6.3, "degrees, radians or turns"),
        ("gradient", 0, 0.99, "degrees, radians or turns"),
        ("yaw", 0, 9.9, "a dial"),
        ("yaw", 0, 23.5, "a dial"),
        ("yaw", 0, 4095, "several turns"),
        ("yaw", -540, 20, "several turns"),
        ("yaw_deg", -3, 3, "unit in its name"),
        ("yaw_rad", -10, 30, "unit in its name"),
    ],
)
def test_an_angle_whose_unit_is_in_doubt_is_not_trained_on(name, low, high, doubt, tmp_path):
    dataset = table(tmp_path, f"file_name,{name}\n0.png,{low}\n1.png,{high}")
    with pytest.raises(InvalidDataset, match=f"'{name}' runs from.*{doubt}.*{name}=degrees"):
        read_values(dataset, training=True, angles={name: None})
    for training, turn in ((True, 360), (False, None)):
        labels = read_values(dataset, training=training, angles={name: turn})
        assert labels.values.T.tolist() == [[low, high]]


@pytest.mark.parametrize(
    ("name", "low", "high", "turn"),
    [
        ("yaw", 0, 360, 360),
        ("yaw", -180, 180, 360),
        ("yaw", -10, 10, 360),
        ("yaw", 0, 45, 360),
        ("Yaw (degrees)", 0, 720, 360),
        ("yaw_rad", -3.14, 3.14, math.tau),
    ],
)
def test_an_angle_whose_unit_is_clear_is_read(name, low, high, turn, tmp_path):
    dataset = table(tmp_path, f"file_name,{name}\n0.png,{low}\n1.png,{high}")
    angles = train_settings("regress", "l3", {"angles": name}).angles
    levels = read_values(dataset, training=True, angles=angles).levels
    assert list(Scales(levels, angles).turns.values()) == [turn]


def test_a_full_column_does_not_displace_sparse_ones(tmp_path):
    rows = (f"{n}.png,{n},{n * 2 if n < 2 else ''}" for n in range(5))
    dataset = table(tmp_path, "file_name,frame,x\n" + "\n".join(rows))
    with pytest.raises(InvalidDataset, match="x are mostly blank"):
        read_values(dataset, training=True)
    assert read_values(dataset, training=True, columns=["x"]).rows.tolist() == [0, 1]


def test_columns_are_the_numbers_unless_chosen_and_a_blank_is_unlabelled(tmp_path):
    dataset = table(
        tmp_path,
        "file_name;id;Pos X;y;kind;lens\n0.png;1;0,5;1;a;3\n1.png;2;1,5;;b;3\n2.png;3;2,5;3;a;3",
    )
    labels = read_values(dataset, training=True)
    assert labels.levels == {"pos_x": ["0.5", "2.5"], "y": ["1.0", "3.0"]}
    assert labels.rows.tolist() == [0, 2]
    settings = train_settings("regress", "l3", {"columns": "Pos X"})
    assert training_labels("regress", dataset, settings).values.T.tolist() == [[0.5, 1.5, 2.5]]
    for column, message in (
        ("z", "no values"),
        ("kind", "a task that learns classes"),
        ("lens", "never varies"),
    ):
        with pytest.raises(InvalidDataset, match=message):
            read_values(dataset, training=True, columns=[column])


@pytest.mark.parametrize(
    ("header", "value"), [("label", "{0}.25"), ("label", "{0}0"), ("angle", "{0}.5")]
)
def test_classify_points_continuous_labels_to_regress(tmp_path, header, value):
    rows = (f"{n}.png,{value.format(n + 1)}" for n in range(30))
    dataset = table(tmp_path, "\n".join([f"file_name,{header}", *rows]))
    with pytest.raises(InvalidDataset, match=r"`regress`|learn them as numbers"):
        l3.train(dataset, "classify")


@pytest.mark.parametrize("bad", [{"angles": "a=furlongs"}, {"size": 512, "batch_size": 4096}])
def test_bad_settings_are_refused(bad):
    with pytest.raises(InvalidSettings):
        train_settings("regress", "source-only", bad)
