"""Downloads as they come, through the commands and a server."""

import numpy as np
import pytest
from harness import l3, l3_json, serving, zipped
from PIL import Image

from l3.client import ServiceError
from l3.core.manifest import read_manifest
from l3.errors import InvalidDataset

QUICK = ["--task", "regress", "--method", "source-only", "--set", "steps=2"]
HEADER = "center,left,steering,speed,driver"


def noise(path, rng):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rng.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(path)


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    """A log with no header and two images in a row, a broken frame, and a target kept by day."""
    root, rng, rows = tmp_path_factory.mktemp("drive"), np.random.default_rng(0), []
    for n in range(20):
        for name in (
            f"source/IMG/center_{n}",
            f"source/IMG/left_{n}",
            f"target/2025-03-0{1 + n % 2}/{n}",
        ):
            noise(root / f"{name}.png", rng)
        rows.append(
            rf"C:\sim\IMG\center_{n}.png, C:\sim\IMG\left_{n}.png, {n / 9 - 1}, {n}, a@b.example"
        )
    (root / "source/driving_log.csv").write_text("\n".join(rows))
    (root / "source/IMG/center_3.png").write_bytes(b"")
    (root / "source/lap.mp4").write_bytes(b"")
    return root


def test_a_command_says_what_it_needs_and_then_what_it_understood(drive, tmp_path):
    train = ["train", drive / "source", *QUICK, "--out", (out := tmp_path / "model.safetensors")]
    assert "center_3.png is empty" in l3(*train).stderr
    unsettled = l3(*train, "--skip-bad")
    assert unsettled.returncode == 1
    assert "driving_log.csv has several columns that name images" in unsettled.stderr

    done = l3(
        *train, "--skip-bad", "--header", HEADER, "--image-column", "center", "--column", "steering"
    )
    assert done.returncode == 0, done.stderr
    assert list(read_manifest(out).labels) == ["steering"]
    said = ["Columns, from driving_log.csv", "column left", "column driver", "columns speed"]
    assert [
        part for part in (*said, "lap.mp4", "Skipped: IMG/center_3") if part not in done.stderr
    ] == []

    found = l3_json("predict", out, drive / "source", "--skip-bad")
    assert (len(found["predictions"]), len(found["skipped"])) == (39, 1)


def test_a_run_takes_a_table_from_elsewhere_and_a_target_whose_folders_are_days(drive, tmp_path):
    (table := tmp_path / "angles.csv").write_text(
        "image,angle\n" + "".join(f"left_{n},{n}\n" for n in range(20))
    )
    both = ["--source", drive / "source", "--target", drive / "target", "--out", tmp_path / "out"]
    document = l3_json("run", *QUICK, *both, "--labels", table, "--skip-bad")
    assert {row["domain"] for row in document["metrics"]} == {"source"}
    assert list(document["datasets"][str(drive / "source")]["reading"]["columns"]) == ["angle"]


def test_a_server_takes_the_options_but_no_table_of_its_own_machine(drive, tmp_path):
    (secret := tmp_path / "secret.csv").write_text("file,label\nleft_1,x\n")
    (archive := tmp_path / "pets.zip").write_bytes(zipped({"a.csv": "id,label\nx,y\n"}))
    with serving({"L3_HOME": str(tmp_path)}, "--no-worker") as server:
        client = server.client
        options = {"header": HEADER, "image_column": 2, "label_column": ["speed"], "skip_bad": True}
        dataset = client.upload(drive / "source", **options)
        assert (dataset.columns, dataset.report.labelled) == (["speed"], 20)
        assert len(dataset.report.reading.skipped) == 1
        with pytest.raises(ServiceError, match="L3_ALLOWED_FOLDER"):
            client.upload(archive, labels=str(secret))
        with pytest.raises(ServiceError, match="pages"):
            client.upload(archive, pages="0")
        with pytest.raises(InvalidDataset, match="has 0 such files"):
            client.upload(drive / "source", labels="../../secret.csv")
