"""Deleting, sweeping, backing up and restoring."""

import os

import pytest
from harness import ENDLESS, QUICK, contents, l3, serving, write_classes, write_shapes

from l3.client import ServiceError
from l3.core.cache import ContentCache
from l3.data.dataset import Dataset
from l3.errors import InvalidDataset


def test_deleting_a_dataset_takes_the_masks_and_features_that_no_other_has(server, tmp_path):
    client = server.client
    big, small = (write_classes(tmp_path / f"{n}", n, seed=77) for n in (5, 2))
    ids = [client.upload(folder).id for folder in (big, small)]
    settings = {"backbone": "timm/resnet18.a1_in1k", "steps": 1}
    trained = client.run("train", task="classify", method="l3", dataset=ids[0], settings=settings)
    client.run("predict", checkpoint=trained.id, dataset=ids[0])
    extracted = client.run("extract", dataset=ids[0])
    digests = [sample.digest for sample in Dataset.scan(big).samples]
    cache = server.store / "cache" / "default"

    def cached(kind):
        known = set().union(*(ContentCache(folder).digests() for folder in cache.glob(f"{kind}/*")))
        return [digest in known for digest in digests]

    assert cached("masks") == cached("features") == [True] * 5
    client.delete_dataset(ids[0])
    assert cached("masks") == cached("features") == [True] * 2 + [False] * 3
    gone = bytes.fromhex(digests[-1])
    assert not [file for file in cache.rglob("*.sqlite") if gone in file.read_bytes()]
    assert client.job(extracted.id).files == []
    assert not [path for path in server.stored_files() if extracted.id in path.parts]
    client.delete_dataset(ids[1], keep_derived=True)
    assert cached("masks")[:2] == [True] * 2
    assert client.predict(trained.id, small / "000.png")[0].label


def test_a_backup_restores_into_the_other_database_and_a_sweep_takes_only_orphans(
    backend_env, new_backend, shape_sets, tmp_path
):
    def everything(server):
        return [server.listed(name) for name in ("datasets", "checkpoints", "metrics", "aliases")]

    with serving(backend_env) as server:
        client = server.client
        source = client.upload(shape_sets / "source").id
        experiment = client.run(
            "experiment", task="regress", source=source, target=source, settings={"steps": 2}
        )
        client.set_alias("best", experiment.checkpoints[-1])
        server.training(endless := client.submit("train", dataset=source, **ENDLESS).id)
        assert l3("backup", tmp_path / "backup", env=backend_env).returncode == 0
        client.cancel(endless)
        before, files = everything(server), contents(server.store / "projects")
        kept = {path: content for path, content in files.items() if endless not in path.parts}

        projects = server.store / "projects" / "default"
        upload = server.http.post("/v1/uploads", json={"size": 9}).json()["id"]
        server.http.patch(f"/v1/uploads/{upload}?offset=0", content=b"part").raise_for_status()
        orphans = [
            projects / source / "0",
            projects / endless / "1",
            projects / ("a" * 24) / "parts",
        ]
        strangers = projects / ("b" * 24) / "1"
        for folder in (*orphans, strangers):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "file").write_text("x")
            os.utime(folder, (0, 0))
        assert l3("sweep", env=backend_env).returncode == 0
        assert not any(folder.exists() for folder in orphans)
        assert (projects / upload).exists()
        assert l3("sweep", env=backend_env | {"L3_KEEP_SECONDS": "0"}).returncode == 0
        assert contents(projects.parent) == kept | {
            strangers.relative_to(projects.parent) / "file": b"x"
        }
        assert "in use" in l3("restore", tmp_path / "backup", env=backend_env).stderr

    (home := tmp_path / "restored").mkdir()
    with new_backend(home) as env:
        done = l3("restore", tmp_path / "backup", env=env)
        assert done.returncode == 0, done.stderr
        with serving(env, "--no-worker") as server:
            assert everything(server) == before
            assert server.client.job(experiment.id) == experiment
            assert server.client.job(endless).status == "queued"
            assert contents(server.store / "projects") == kept


def test_stated_limits_are_refused(tmp_path):
    limits = {"L3_MAX_FILES": "30", "L3_MAX_UNPACKED_BYTES": "200000", "L3_MAX_QUEUED_JOBS": "3"}
    with serving({"L3_HOME": str(tmp_path), **limits}, "--no-worker") as server:
        client, small = server.client, write_shapes(tmp_path / "small", 24, seed=0, masks=False)
        dataset = client.upload(small).id
        with pytest.raises(InvalidDataset, match="over 30 entries"):
            client.upload(write_shapes(tmp_path / "many", 24, seed=0))
        (small / "notes.txt").write_bytes(bytes(200_000))
        with pytest.raises(InvalidDataset, match="unpacks to more"):
            client.upload(small)
        with pytest.raises(ServiceError, match="L3_MAX_UPLOAD_BYTES"):
            client._transport.json("POST", "/v1/uploads", json={"size": 10**15})
        spec = {"kind": "train", "dataset": dataset, **QUICK, "task": "regress"}
        assert [server.http.post("/v1/jobs", json=spec).status_code for _ in range(4)] == [
            202
        ] * 3 + [429]
