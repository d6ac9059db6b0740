"""No command removes or replaces an input, or a file that l3 did not write."""

import json
import os
import shutil
from types import SimpleNamespace

import onnx
import pytest
from harness import contents, write_classes, write_shapes

import l3
from l3.cli.destinations import OutFile, OutFolder, new_dataset
from l3.cli.ownership import RECORD, RUN
from l3.cli.saving import check_clashes, save
from l3.errors import InvalidSettings
from l3.service.jobs.specs import ExperimentSpec

QUICK = "--task disentangle --method source-only --set steps=1"
RUN_HERE = "run --task disentangle --source data --target data --out ."


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("made")
    shapes = l3.Dataset.scan(write_shapes(root / "data", 20, seed=1))
    shutil.make_archive(root / "data", "zip", root, "data")
    l3.train(shapes, "disentangle", "l3", {"steps": 1}).save(root / "c.safetensors")
    settings = {"backbone": "timm/resnet18.a1_in1k", "steps": 1}
    classes = l3.Dataset.scan(write_classes(root / "classes", 12, seed=1))
    l3.train(classes, "classify", None, settings).save(root / "k.safetensors")
    return root


@pytest.fixture
def here(made, tmp_path):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    return tmp_path


def refused(cli, folder, command):
    before = contents(folder), set(folder.rglob("*"))
    message = cli(*command.split(), code=1)
    assert (contents(folder), set(folder.rglob("*"))) == before
    # Which pictures `explain` writes depends on which of its images can be read.
    assert "Reading" not in message or command.startswith("explain")
    return message


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (RUN_HERE, "results.png"),
        (RUN_HERE, "metrics.json"),
        (RUN_HERE, "checkpoints"),
        (RUN_HERE, "checkpoints/l3-seed0-adapted.safetensors"),
        (f"{RUN_HERE} --task causal", "graph.png"),
        ("demo --out .", "table.csv"),
        (f"train data {QUICK} --out notes", "notes"),
        (f"train data {QUICK} --out data/metadata.csv", "data/metadata.csv"),
        (f"train data {QUICK} --out new/../notes", "notes"),
        ("adapt c.safetensors data --out model.safetensors", "model.safetensors"),
        ("export c.safetensors --out model.safetensors", "model.safetensors"),
        ("export k.safetensors --out model.onnx", "model.onnx"),
        ("evaluate k.safetensors classes --out .", "classes.csv"),
        ("explain k.safetensors classes/000.png --out .", "1-000.png"),
        ("weights k.safetensors classes --out .", "weights.csv"),
        ("masks data --out .", "preview.png"),
        ("masks data --out new/..", "masks.jsonl"),
    ],
)
def test_a_clash_is_named_before_the_work(cli, here, command, name):
    (here / name).parent.mkdir(exist_ok=True)
    (here / name).write_text("mine")
    assert name in refused(cli, here, command)


@pytest.mark.parametrize("spelling", ["{}", "./data/../{}", "new/../{}", "up/{}", "soft", "hard"])
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("adapt c.safetensors data", "c.safetensors"),
        ("export c.safetensors", "c.safetensors"),
        (f"train data.zip {QUICK}", "data.zip"),
        ("adapt c.safetensors data --check data.zip", "data.zip"),
    ],
)
def test_an_output_is_never_an_input(cli, here, command, name, spelling):
    (here / "up").symlink_to(".")
    (here / "soft").symlink_to(name)
    (here / "hard").hardlink_to(here / name)
    assert "is an input" in refused(cli, here, f"{command} --out {spelling.format(name)}")


def test_a_link_is_not_replaced_nor_written_through(cli, here):
    (here / "latest").symlink_to("c.safetensors")
    (here / "preview.png").symlink_to("nowhere")
    assert "is a link" in refused(cli, here, f"train data {QUICK} --out latest")
    assert "preview.png" in refused(cli, here, "masks data --out .")


def test_a_folder_that_a_dataset_links_to_is_inside_it(cli, here):
    (here / "more").mkdir()
    (here / "data/more").symlink_to("../more")
    assert "inside the dataset" in refused(cli, here, "masks data --out more/masks")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"train data {QUICK} --out data/m.safetensors", "data/m.safetensors"),
        ("evaluate k.safetensors classes --out .", "confusion.csv"),
        ("explain k.safetensors classes/000.png --out .", "1-000.png"),
        ("masks data --out .", "masks.jsonl"),
    ],
)
def test_a_command_replaces_its_own_output_until_it_is_edited(cli, here, command, name):
    cli(*command.split())
    (here / "kept").hardlink_to(here / name)
    cli(*command.split())
    assert not (here / name).samefile(here / "kept")
    with (here / name).open("ab") as file:
        file.write(b"my notes")
    assert name in refused(cli, here, command)


def test_an_onnx_export_is_replaced_until_another_tool_has_converted_it(cli, here):
    cli("export", "k.safetensors", "--out", "m.onnx")
    OutFile(here / "m.onnx")
    model = onnx.load(here / "m.onnx")
    model.producer_name = "onnx.quantize"
    onnx.save(model, here / "m.onnx")
    assert "did not write" in refused(cli, here, "export k.safetensors --out m.onnx")


def test_a_file_that_comes_during_the_work_stays_and_so_does_the_result(tmp_path):
    out = OutFile(tmp_path / "c.safetensors")
    out.path.write_text("mine")
    with pytest.raises(InvalidSettings, match=r"c-2\.safetensors"), out.writing() as file:
        file.write_text("result")
    with pytest.raises(InvalidSettings, match="dataset-2"), new_dataset(tmp_path / "d") as folder:
        (folder / "metadata.csv").write_text("result")
        (tmp_path / "d/metadata.csv").write_text("mine")
    assert {str(name): content for name, content in contents(tmp_path).items()} == {
        "c.safetensors": b"mine",
        "c-2.safetensors": b"result",
        "d/metadata.csv": b"mine",
        "d/dataset-2/metadata.csv": b"result",
    }


class Finished:
    """Stands in for the client of a service that has finished an experiment."""

    def checkpoint(self, id):
        fields = {"id": id, "method": "l3", "parent": None, "source": None, "target": None}
        manifest = {"task": "causal", "method": "l3", "settings": {}, "seed": int(id)}
        manifest |= {"input_size": 64, "labels": {}, "source_digest": None}
        return SimpleNamespace(**fields, manifest=manifest)

    def download_checkpoint(self, id, file):
        file.write_text(f"seed {id}")

    def download_file(self, job, name, file):
        file.write_text(job)


def saved(out, job, seeds, files, task="causal"):
    spec = {"directions": [], "task": task, "settings": {}}
    view = SimpleNamespace(
        id=job, spec=spec, checkpoints=list(seeds), files=files, metrics=[], warnings=[]
    )
    return save(Finished(), view, {}, out)


def texts(folder):
    found = {str(name): content.decode() for name, content in contents(folder).items()}
    return {name: text for name, text in found.items() if name not in (RECORD, "metrics.json")}


def test_a_run_removes_only_its_own_stale_files(tmp_path):
    files = ["results.png", "confusion.png", "noise.png", "classes.csv", "confusion.csv"]
    saved(OutFolder(tmp_path, RUN), "first", "012", files, "classify")
    with OutFolder(tmp_path, "weights").staging() as scratch:
        (scratch / "weights.csv").write_text("another command's")
    (tmp_path / "confusion.png").write_text("edited")
    (tmp_path / "checkpoints/l3-seed2-trained.safetensors").write_text("edited")
    out = OutFolder(tmp_path, RUN, inputs=[tmp_path / "classes.csv"])
    (tmp_path / "scores.png").write_text("came meanwhile")
    document = saved(out, "second", "0", ["results.png", "scores.png", "confusion.csv"], "classify")
    assert texts(tmp_path) == {
        "results.png": "second",
        "confusion.csv": "second",
        "scores.png": "came meanwhile",
        "scores-2.png": "second",
        "confusion.png": "edited",
        "classes.csv": "first",
        "weights.csv": "another command's",
        "checkpoints/l3-seed0-trained.safetensors": "seed 0",
        "checkpoints/l3-seed2-trained.safetensors": "edited",
    }
    assert str(tmp_path / "scores-2.png") in document["files"]
    with pytest.raises(InvalidSettings, match=r"classes\.csv is an input"):
        out.check(["classes.csv"])


def test_a_run_that_left_no_record_is_known_by_its_metrics(tmp_path):
    saved(OutFolder(tmp_path, RUN), "first", "01", ["results.png", "graph.png", "noise.png"])
    (tmp_path / RECORD).unlink()
    (tmp_path / "values.png").write_text("not listed")
    end = (tmp_path / "metrics.json").stat().st_mtime
    while (tmp_path / "graph.png").stat().st_ctime <= end:
        (tmp_path / "graph.png").write_text("moved in")
        os.utime(tmp_path / "graph.png", (0, 0))
    saved(OutFolder(tmp_path, RUN), "second", "0", ["results.png"])
    assert texts(tmp_path) == {
        "results.png": "second",
        "graph.png": "moved in",
        "values.png": "not listed",
        "checkpoints/l3-seed0-trained.safetensors": "seed 0",
    }


def test_a_record_reaches_nothing_outside_its_folder(tmp_path):
    out = tmp_path / "out"
    saved(OutFolder(out, RUN), "first", "0", ["graph.png"])
    (out / "graph.png").rename(tmp_path / "graph.png")
    record = json.loads((out / RECORD).read_text())
    (out / RECORD).write_text(json.dumps([e | {"name": f"../{e['name']}"} for e in record]))
    OutFolder(out, RUN).remove_stale()
    assert (tmp_path / "graph.png").exists()


def test_only_what_an_experiment_will_write_can_clash(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    for name in ("graph.png", "weights.csv", "classes.csv", "checkpoints/best.safetensors"):
        (tmp_path / name).write_text("mine")
    spec, out = ExperimentSpec(task="classify", source="a", target="b"), OutFolder(tmp_path, RUN)
    check_clashes(spec, out)
    with pytest.raises(InvalidSettings, match=r"classes\.csv"):
        check_clashes(spec, out, labelled_target=True)
    with pytest.raises(InvalidSettings, match=r"weights\.csv"):
        check_clashes(spec.model_copy(update={"methods": ["dcdan"]}), out)
