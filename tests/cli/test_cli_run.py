import json
import os
import signal

import pytest
from harness import contents, eventually, has_ended, l3, l3_json, serving, started
from PIL import Image

from l3.core.manifest import read_manifest


def run_arguments(shape_sets, out, target="target"):
    folders = ["--source", shape_sets / "source", "--target", shape_sets / target]
    return ["run", "--task", "disentangle", *folders, "--out", out]


def test_runs_share_a_home_and_ctrl_c_cancels_only_its_own(shape_sets, tmp_path, tmp_path_factory):
    # A short name, since the fork server's socket goes there.
    before, scratch = contents(shape_sets), tmp_path_factory.mktemp("t")
    env = {"L3_HOME": str(tmp_path)}
    endless = [*run_arguments(shape_sets, tmp_path / "endless"), "--set", "steps=10000000"]
    with started(*endless, env=env | {"TMPDIR": str(scratch)}, log=tmp_path / "log") as other:
        other.says("source-only, seed 0: train")
        arguments = run_arguments(shape_sets, tmp_path / "out")
        document = l3_json(
            *arguments, "--method", "l3", "--seed", 3, 4, "--set", "steps=2", env=env
        )

        children = other.descendants()
        os.killpg(other.process.pid, signal.SIGINT)
        assert other.process.wait(60) == 130
        eventually(lambda: all(map(has_ended, children)))
    assert "Stopped job" in other.log.read_text()
    assert "Traceback" not in other.log.read_text()
    assert not list(scratch.glob("l3-*"))

    assert document == json.loads((tmp_path / "out" / "metrics.json").read_text())
    probes = [row for row in document["metrics"] if row["name"] == "probe"]
    assert [(r["method"], r["domain"], r["seed"]) for r in probes if "condition" not in r] == [
        (method, domain, seed)
        for seed in (3, 4)
        for method in ("source-only", "l3")
        for domain in ("source", "target")
    ]
    assert [row["condition"] for row in probes if "condition" in row] == [
        {"stage": "unadapted"}
    ] * 2
    adapted = read_manifest(tmp_path / "out" / "checkpoints" / "l3-seed4-adapted.safetensors")
    assert adapted.seed == 4
    assert adapted.parent is not None
    assert contents(shape_sets) == before


def test_run_through_a_server_with_an_unlabelled_target(shape_sets, tmp_path):
    env = {"L3_HOME": str(tmp_path), "L3_API_KEY": "a-test-key"}
    arguments = [*run_arguments(shape_sets, tmp_path / "out", "unlabelled"), "--set", "steps=2"]
    with serving(env) as server:
        env |= {"L3_URL": server.url, "no_proxy": "127.0.0.1"}
        done = l3(*arguments, env=env)
        assert done.returncode == 0, done.stderr
        assert [job["status"] for job in server.listed("jobs")] == ["succeeded"]
        assert server.listed("datasets") == []
        assert "L3_API_KEY" in l3(*arguments, env=env | {"L3_API_KEY": "wrong"}).stderr
    assert [line.split()[:2] for line in done.stdout.splitlines()] == [
        ["method", "domain"],
        ["source-only", "source"],
        ["l3", "source"],
    ]
    assert "The target is not scored: it has no labels." in done.stderr
    assert (tmp_path / "out" / "checkpoints" / "l3-seed0-adapted.safetensors").exists()


def test_the_demo_runs_twice_in_one_folder(tmp_path):
    arguments = ["demo", "--method", "source-only", "--count", 40, "--set", "steps=2"]
    out = tmp_path / "l3-demo"
    out.mkdir()
    for name in ("graph.png", "weights.csv"):
        (out / name).write_text("mine")
    first = l3_json(*arguments, "--seed", 0, 1, cwd=tmp_path)
    second = l3_json(*arguments, cwd=tmp_path)
    assert second["metrics"] == [row for row in first["metrics"] if row["seed"] == 0]
    assert second["files"] == first["files"]
    assert [file.stem for file in out.glob("checkpoints/*")] == ["source-only-seed0-trained"]
    assert (out / "graph.png").read_text() == (out / "weights.csv").read_text() == "mine"
    assert {row["domain"] for row in first["metrics"]} == {"source", "target"}
    assert {"mig", "dci", "factor_vae", "probe"} <= {row["name"] for row in first["metrics"]}
    assert Image.open(tmp_path / "l3-demo" / "results.png").format == "PNG"


@pytest.mark.parametrize("how", [signal.SIGHUP, signal.SIGKILL])
def test_an_interrupted_run_goes_on_and_ends_as_an_unbroken_one(how, shape_sets, tmp_path):
    arguments = ["run", "--task", "regress", "--method", "source-only", "--out", tmp_path / "out"]
    arguments += ["--source", shape_sets / "source", "--target", shape_sets / "target"]
    arguments += ["--set", "steps=900", "size=32"]
    env = {"L3_HOME": str(tmp_path), "L3_SAVE_SECONDS": "0.3", "OMP_NUM_THREADS": "1"}
    with started(*arguments, env=env, log=tmp_path / "log") as first:
        eventually(lambda: list(tmp_path.glob("runs/**/*.state")))
        children = first.descendants()
        assert {process.nice() for process in first.engine_processes()} == {os.nice(0)}
        os.killpg(first.process.pid, how)
        assert first.process.wait(60) == (130 if how == signal.SIGHUP else -how)
        eventually(lambda: all(map(has_ended, children)))
    second = l3(*arguments, env=env)
    assert "Resuming job" in second.stderr
    assert "Reading images" not in second.stderr
    assert not list(tmp_path.glob("runs/*/"))
    training = ["--task", "regress", "--method", "source-only", "--out", tmp_path / "unbroken"]
    training += ["--set", "steps=900", "--set", "size=32"]
    l3_json("train", shape_sets / "source", *training, env=env, fresh=True)
    resumed = tmp_path / "out" / "checkpoints" / "source-only-seed0-trained.safetensors"
    assert resumed.read_bytes() == (tmp_path / "unbroken").read_bytes()
