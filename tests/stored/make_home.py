"""Stores a home, its backup and what the REST API said of them, as the installed l3 makes them."""

import json
import lzma
import tempfile
from pathlib import Path

from harness import ENDLESS, l3, l3_json, write_dials
from stored import HERE, answer, pack, rows_of, serving_to

from l3 import __version__

OUT = HERE / __version__


def fill(server, scratch):
    """Run a job of every kind, and return those that the tests run again, with their output."""
    client = server.client
    source, target = (
        client.upload(write_dials(scratch / name, 10, seed=seed, ground=ground)).id
        for name, seed, ground in (("source", 0, 30), ("target", 1, 90))
    )
    client.delete_dataset(client.upload(write_dials(scratch / "deleted", 2, seed=2)).id)
    settings = {"preset": "fast", "max_masks": 3}
    client.run("extract", dataset=target, settings=settings)
    settings |= {"steps": 30, "roles": 2, "angles": "yaw"}
    experiment = client.run(
        "experiment",
        task="regress",
        methods=["l3"],
        source=source,
        target=target,
        settings=settings,
    )
    packed = OUT / "checkpoints" / "regress-source-only.safetensors.xz"
    (file := scratch / "uploaded.safetensors").write_bytes(lzma.decompress(packed.read_bytes()))
    client.set_alias("best", uploaded := client.upload_checkpoint(file).id)
    client.run("evaluate", checkpoint=uploaded, dataset=target)
    client.cancel(client.submit("train", dataset=source, **ENDLESS | {"task": "regress"}).id)
    jobs = {
        name: client.run("predict", checkpoint=checkpoint, dataset=target)
        for name, checkpoint in (("masks", experiment.checkpoints[-1]), ("pixels", uploaded))
    }
    return {name: {"spec": job.spec, "rows": rows_of(server, job)} for name, job in jobs.items()}


def paths(server):
    """Yield every address at which the service shows something that it stores."""
    yield from (f"/v1/{name}" for name in ("datasets", "checkpoints", "jobs", "metrics", "aliases"))
    for dataset in server.listed("datasets"):
        yield f"/v1/datasets/{dataset['id']}/thumbnails/0"
    for checkpoint in server.listed("checkpoints"):
        yield from (
            f"/v1/checkpoints/{checkpoint['id']}/{part}" for part in ("lineage", "download")
        )
    for top in server.listed("jobs"):
        for job in [top, *server.listed("jobs", parent=top["id"])]:
            yield from (f"/v1/jobs/{job['id']}{part}" for part in ("", "/logs"))
            yield from (f"/v1/jobs/{job['id']}/files/{name}" for name in job["files"])


def main(scratch):
    (home := scratch / "stored" / "home").mkdir(parents=True)
    env = {"L3_HOME": str(home)}
    key, revoked = (l3_json("keys", "create", "--project", "lab", env=env)["key"] for _ in range(2))
    l3("keys", "revoke", revoked, env=env).check_returncode()
    with serving_to(key, env) as server:
        predictions = fill(server, scratch)
        answers = {path: answer(server, path) for path in paths(server)}
    (home / "serve.log").unlink()
    l3("backup", home.with_name("backup"), env=env).check_returncode()
    said = {"key": key, "revoked": revoked, "predictions": predictions, "answers": answers}
    home.with_name("said.json").write_text(json.dumps(said))
    pack(home.parent, OUT / "home.tar.xz")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
