"""Commands that need no service, called in this process to spare each the import of torch."""

import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
import typer
from harness import write_shapes

from l3.cli.main import app
from l3.cli.options import read_settings, spread_lists
from l3.cli.output import print_scores


def train(cli, shape_sets, method):
    options = ["--task", "disentangle", "--method", method, "--set", "steps=2", "--seed", 5]
    cli("train", shape_sets / "source", *options, "--out", "new/trained.safetensors")
    return "new/trained.safetensors"


def test_train_adapt_evaluate_and_predict_on_own_masks(cli, shape_sets):
    trained = train(cli, shape_sets, "l3")
    adapted = cli("adapt", trained, shape_sets / "unlabelled", "--out", "a.safetensors", "--json")
    assert adapted["manifest"]["seed"] == 5
    for checkpoint, domain in ((trained, "source"), ("a.safetensors", "target")):
        metrics = cli("evaluate", checkpoint, shape_sets / domain, "--json")["metrics"]
        assert {(row["method"], row["domain"], row["seed"]) for row in metrics} == {
            ("l3", domain, 5)
        }
    predictions = cli("predict", "a.safetensors", shape_sets / "unlabelled", "--json")[
        "predictions"
    ]
    assert [row["file_name"] for row in predictions] == [f"images/{n:03}.png" for n in range(9)]
    lone = shape_sets / "unlabelled" / "images" / "000.png"
    assert "000.png has none" in cli("predict", "a.safetensors", lone, code=1)


def test_predict_takes_files_and_folders_but_not_masks(cli, shape_sets, tmp_path):
    trained, folder = train(cli, shape_sets, "source-only"), shape_sets / "unlabelled"
    odd = tmp_path / "[red]\x1b[2J.png"
    odd.write_bytes((folder / "images" / "000.png").read_bytes())
    rows = cli("predict", trained, odd.name, folder, "--json")["predictions"]
    names = [str(folder / "images" / f"{n:03}.png") for n in range(9)]
    assert [row["file_name"] for row in rows] == [odd.name, *names]
    assert rows[0]["latents"] == pytest.approx(rows[1]["latents"], abs=1e-5)
    assert r"[red]\x1b[2J.png" in cli("predict", trained, odd.name)

    (tmp_path / "broken.png").write_text("text")
    assert "broken.png" in cli("predict", trained, odd, "broken.png", code=1)
    assert "does not adapt" in cli("adapt", trained, folder, "--out", "x", code=1)


def test_predict_reads_no_labels_and_keeps_the_order_given(cli, shape_sets, tmp_path):
    trained = train(cli, shape_sets, "source-only")
    folder = write_shapes(tmp_path / "d", 3, seed=1)
    (folder / "metadata.csv").write_text("not, a\ntable of, labels")
    rows = cli("predict", trained, "./d/", "--json")["predictions"]
    assert [row["file_name"] for row in rows] == [f"images/00{n}.png" for n in range(3)]
    files = [folder / "images" / f"00{n}.png" for n in (2, 0, 2)]
    again = cli("predict", trained, *files, "--json")["predictions"]
    for row, n in zip(again, (2, 0, 2), strict=True):
        assert row["latents"] == pytest.approx(rows[n]["latents"], abs=1e-5)


def test_an_archive_serves_as_its_folder_does(cli, shape_sets):
    trained, folder = train(cli, shape_sets, "source-only"), shape_sets / "target"
    archive = shutil.make_archive("target", "zip", shape_sets, "target")
    assert cli("evaluate", trained, archive, "--json") == cli("evaluate", trained, folder, "--json")


def test_masks(cli, shape_sets, tmp_path):
    report = cli("masks", shape_sets / "source", "--out", "m", "--sample", 3, "--json")
    assert (report["images"], report["segmenter"]["max_masks"]) == (3, 100)
    assert len((tmp_path / "m" / "masks.jsonl").read_text().splitlines()) == 3
    assert (tmp_path / "m" / "preview.png").exists()


def test_scenes_never_overwrite(cli, tmp_path):
    cli("scenes", "arm", "--look", "toy", "--count", 2, "--out", "s")
    assert len(list((tmp_path / "s" / "images").iterdir())) == 2
    assert "already holds" in cli("scenes", "arm", "--count", 1, "--out", "s", code=1)


def test_latents_that_are_the_factors_score_well(cli):
    factors = np.random.default_rng(0).integers(4, size=(400, 3))
    np.savetxt("f.csv", factors, "%d", ",", header="a,b,c", comments="")
    np.savetxt("z.csv", factors * 0.5, "%f", ",", header="z0,z1,z2", comments="")
    metrics = cli("score", "--latents", "z.csv", "--factors", "f.csv", "--json")["metrics"]
    scores = {row["name"]: row["value"] for row in metrics}
    assert min(scores["mig"], scores["dci"], scores["factor_vae"]) > 0.9


RUN = "run --task disentangle --source data --target data"
TRAIN = "train data --task disentangle --method source-only --out c.safetensors"


@pytest.mark.parametrize(
    ("command", "named"),
    [
        (f"{RUN} --method l4", "'l4'"),
        (f"{RUN} --set stepz=1", "Did you mean 'steps'"),
        (f"{RUN} --set steps", "KEY=VALUE"),
        (f"{RUN} --set segmenter_weights=missing.pt", "missing.pt"),
        (f"{RUN} --source missing", "missing"),
        (f"{RUN} --out data/results", "inside the dataset"),
        (f"{RUN} --out notes.txt", "is a file"),
        (f"{TRAIN} --target data", "`target`"),
        (f"{TRAIN} --set steps=1 --set steps=2", "twice"),
        (f"{TRAIN} --out data", "is a folder"),
        (f"{TRAIN} --out notes.txt/c.safetensors", "cannot be written"),
        (f"{TRAIN} --task classify", "--label-column colour"),
        ("adapt notes.txt data --out c.safetensors", "notes.txt is not an l3 checkpoint"),
        ("evaluate missing.safetensors data", "missing.safetensors"),
        ("masks notes.txt --out m", "'notes.txt': The file is not a zip, tar"),
        ("masks missing --out m", "missing"),
        ("masks data --out m --preset quick", "'quick'"),
        ("serve --host other.example", "L3_API_KEY"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(cli, tmp_path, command, named):
    write_shapes(tmp_path / "data", 6, seed=1)
    (tmp_path / "notes.txt").write_text("text")
    before = set(tmp_path.rglob("*"))
    message = cli(*command.split(), code=1).splitlines()[-1]
    assert named in message
    assert "L3_DEBUG" not in message
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("name", "value", "named"),
    [
        ("L3_STORE_URL", "gs://bucket", "s3://BUCKET"),
        ("L3_DATABASE_URL", "not a url", "postgresql://"),
        ("L3_BROKER_URL", "not a url", "redis://"),
        ("L3_LEASE_SECONDS", "soon", "number"),
    ],
)
def test_a_bad_variable_is_named(cli, monkeypatch, name, value, named):
    monkeypatch.setenv(name, value)
    message = cli("worker", code=1)
    assert name in message
    assert named in message


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in cli("serve", "--port", port, code=1)


def test_lists_may_be_spread_or_repeated():
    def spread(command):
        return " ".join(spread_lists(command.split()))

    assert spread("run --seed 1 2 --out o") == "run --seed 1 --seed 2 --out o"
    assert spread("run --method=a b --method c") == "run --method=a --method b --method c"
    assert spread("train --method a folder") == "train --method a folder"


def test_set_values():
    pairs = ["steps = 5", "rate=1e-3", "preset=fast", "path=a=b", "x=NaN", "y=null"]
    expected = {"steps": 5, "rate": 0.001, "preset": "fast", "path": "a=b", "x": "NaN", "y": None}
    assert read_settings(pairs) == expected


def test_the_table_averages_seeds_and_keeps_conditions_apart(capsys):
    row = {"method": "l3", "domain": "target", "name": "probe", "samples": 9, "interval": None}
    unadapted = {"value": 0.1, "interval": (0, 0.4), "condition": {"stage": "unadapted"}}
    print_scores("disentangle", [row | {"value": 0.5}, row | {"value": 0.7}, row | unadapted])
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()] == [
        "method domain probe samples",
        "l3 target 0.600 ± 0.141 9",
        "l3 target, unadapted 0.100 [0.000, 0.400] 9",
    ]


def test_every_command_and_option_has_help():
    def commands(command):
        yield command
        for inner in getattr(command, "commands", {}).values():
            yield from commands(inner)

    found = list(commands(typer.main.get_command(app)))
    assert {"run", "train", "predict", "import", "masks", "revoke"} <= {c.name for c in found}
    assert [c.name for c in found if not c.help] == []
    assert [(c.name, p.name) for c in found for p in c.params if not p.help] == []


@pytest.mark.parametrize("arguments", [["-m", "l3.cli", "--help"], ["-c", "import l3.client"]])
def test_help_and_the_client_never_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "l3.errors" in imported
    assert "torch" not in imported
