"""Processes that each have a home of their own, and share only PostgreSQL, Redis and a bucket."""

import secrets
import socket

import pytest
from harness import ENDLESS, QUICK, eventually, l3, s3_env, serving, started, write_shapes, zipped

from l3.client import ServiceError
from l3.core.cache import ContentCache
from l3.service.settings import ServiceSettings
from l3.service.storage.bucket import Bucket


def bucket_at(url, env):
    given = {name[3:].lower(): value for name, value in env.items() if name.startswith("L3_S3")}
    return Bucket.at(url, ServiceSettings(**given))


def test_work_moves_between_machines_through_the_bucket(backend_env, shape_sets, tmp_path):
    if "L3_DATABASE_URL" not in backend_env:
        pytest.skip("machines cannot share SQLite")
    shared = backend_env | s3_env()
    inbox = f"s3://l3-tests/{secrets.token_hex(4)}"
    store = bucket_at(shared["L3_STORE_URL"], shared)

    def machine(name):
        (tmp_path / name).mkdir()
        return shared | {"L3_HOME": str(tmp_path / name), "L3_ALLOWED_BUCKETS": inbox}

    def cached_masks(name):
        return sum(
            len(ContentCache(f).digests()) for f in (tmp_path / name).glob("*/cache/*/masks/*")
        )

    with serving(machine("api"), "--no-worker") as server:
        client = server.client
        bare = client.upload(write_shapes(tmp_path / "bare", 4, seed=21, masks=False)).id
        source = client.upload(shape_sets / "source").id
        with started("worker", env=machine("first"), log=tmp_path / "first.log"):
            assert client.run("extract", dataset=bare).report["computed"] == 4
            trained = client.run("train", dataset=source, **QUICK).checkpoint
            endless = client.submit("train", dataset=source, **ENDLESS).id
            eventually(lambda: (p := client.job(endless).progress) and p.done > 100)

        with started("worker", env=machine("second"), log=tmp_path / "second.log"):
            eventually(lambda: sum("Training" in x.message for x in client.logs(endless)) == 2)
            *_, taken_up = (x.message for x in client.logs(endless) if "Training" in x.message)
            assert int(taken_up.split()[2]) > 100
            client.cancel(endless)
            extracted = client.run("extract", dataset=bare)
            assert extracted.report["computed"] == 0
            assert client.download_file(extracted.id, "masks.jsonl", tmp_path / "m").stat().st_size
            assert client.run("evaluate", checkpoint=trained, dataset=source).metrics
            assert client.predict(trained, tmp_path / "bare/images/000.png")[0].latents

            assert cached_masks("second") == 4
            client.delete_dataset(bare)
            left = [e.key.split("/", 3)[3] for e in store.entries() if bare in e.key]
            assert left == ["forgotten/digests"]
            assert not [e for e in store.entries() if e.key.endswith("masks.jsonl")]
            eventually(lambda: not cached_masks("second"))
            eventually(lambda: not list((tmp_path / "second").rglob(f"{bare}/*/files")))
            assert not list((tmp_path / "second").rglob("masks.jsonl"))

        image = tmp_path / "bare/images/000.png"
        (tmp_path / "a.zip").write_bytes(zipped({"0.png": image.read_bytes()}))
        bucket_at(inbox, shared).put("a.zip", tmp_path / "a.zip")
        for name in ("cats/0.png", "cats/1.png", "cats-too/2.png"):
            bucket_at(inbox, shared).put(name, image)
        assert [client.add_folder(f"{inbox}/{n}").samples for n in ("a.zip", "cats")] == [1, 2]
        for url in (f"{inbox}x", f"{inbox}/../first", shared["L3_STORE_URL"]):
            with pytest.raises(ServiceError, match="L3_ALLOWED_BUCKETS"):
                client.add_folder(url)

        original = client.download_checkpoint(trained, tmp_path / "c").read_bytes()
        assert l3("backup", tmp_path / "backup", env=machine("keeper")).returncode == 0
    (laptop := tmp_path / "laptop").mkdir()
    assert l3("restore", tmp_path / "backup", env={"L3_HOME": str(laptop)}).returncode == 0
    assert [f.read_bytes() for f in laptop.rglob("checkpoint.safetensors")] == [original]
    assert len(list(laptop.rglob(f"{source}/*/files/images/*.png"))) == 48


def test_a_bucket_is_never_tried_without_keys(tmp_path):
    # Were the check to fail, nothing would leave this machine.
    env = {"L3_HOME": str(tmp_path), "L3_STORE_URL": "s3://none"}
    with socket.create_server(("127.0.0.1", 0)) as own:
        env["L3_S3_ENDPOINT"] = f"http://127.0.0.1:{own.getsockname()[1]}"
        done = l3("migrate", env=env | {"AWS_EC2_METADATA_DISABLED": "true"})
    assert done.returncode == 1
    assert "L3_S3_ACCESS_KEY" in done.stderr
