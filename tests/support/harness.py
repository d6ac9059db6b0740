"""Runs `l3` as users do, in processes of its own, and makes small datasets for it."""

import io
import itertools
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
import tomllib
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
import warm
from PIL import Image

from l3.client import Client

L3 = [sys.executable, "-m", "l3.cli"]
PATIENCE = 600
PLUGIN = Path(__file__).parents[2] / "examples" / "plugin"
QUICK = {"task": "disentangle", "method": "source-only", "settings": {"steps": 2}}
LOOK = np.array([2, -1, 1, 0, 1, -2, 2, 1, -1, 1, -2, 0, -2, 2, -1, -1]) / 2
ENDLESS = {**QUICK, "settings": {"steps": 10_000_000}}


def write_shapes(folder, count, *, seed, ground=30, labels=True, masks=True):
    """A square on a noisy ground. Each image differs from the last in two factors."""
    rng = np.random.default_rng(seed)
    (folder / "images").mkdir(parents=True)
    factors, rows = np.zeros(3, int), ["file_name,colour,x,y"]
    for index in range(count):
        changed = rng.permutation(3)[:2]
        factors[changed] = (factors[changed] + rng.integers(1, 3, 2)) % 3
        colour, x, y = factors
        region = np.ones((32, 32), np.uint8)
        region[2 + 9 * y : 12 + 9 * y, 2 + 9 * x : 12 + 9 * x] = 2
        pixels = rng.integers(ground, ground + 8, (32, 32, 3), np.uint8)
        pixels[region == 2] = np.roll([250, 40, 40], colour)
        Image.fromarray(pixels).save(folder / "images" / f"{index:03}.png")
        if masks:
            (folder / "masks").mkdir(exist_ok=True)
            Image.fromarray(region).save(folder / "masks" / f"{index:03}.png")
        rows.append(f"images/{index:03}.png,{colour},{x},{y}")
    if labels:
        (folder / "metadata.csv").write_text("\n".join(rows))
    return folder


def asked_about_shapes(folder, count, **options):
    write_shapes(folder, count, **options)
    rows = [line.split(",") for line in (folder / "metadata.csv").read_text().splitlines()[1:]]
    rows = [f"{name},What colour is it?,{'rgb'[int(colour)]}" for name, colour, *_ in rows]
    (folder / "metadata.csv").write_text("\n".join(["file_name,question,answer", *rows]))
    return folder


def plug_in_example(folder):
    """The example's entry points, as installing it would list them, and one that is broken."""
    (folder := folder / "site").mkdir()
    groups = tomllib.loads((PLUGIN / "pyproject.toml").read_text())["project"]["entry-points"]
    groups["l3.methods"]["regress.broken"] = "no_such_module:METHOD"
    lines = (
        f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in own.items())
        for group, own in groups.items()
    )
    (info := folder / "l3_example-1.0.dist-info").mkdir()
    (info / "entry_points.txt").write_text("".join(lines))
    (info / "METADATA").write_text("Name: l3-example\nVersion: 1.0\n")
    return {"PYTHONPATH": os.pathsep.join([str(folder), str(PLUGIN), *sys.path])}


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def eventually(look):
    """The first true value that `look` gives."""
    deadline = time.monotonic() + PATIENCE
    while not (value := look()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return value


def launch(arguments, env, *, fresh, **where):
    """Start `l3` as a fork of a warm process or, if `fresh` or if `env` needs it, from nothing."""
    arguments, env, forks = [*map(str, arguments)], os.environ | env, warm.can_fork(env)
    if forks and not fresh:
        return warm.Fork(arguments, env=env, **where)
    return subprocess.Popen([*L3, *arguments], env=env, start_new_session=True, **where)


def l3(*arguments, env=None, cwd=None, fresh=False):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        process = launch(arguments, env or {}, fresh=fresh, cwd=cwd, stdout=out, stderr=err)
        try:
            code = process.wait(PATIENCE)
        finally:
            process.kill()
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(arguments, code, out.read(), err.read())


def l3_json(*arguments, **options):
    done = l3(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@dataclass
class Started:
    process: subprocess.Popen | warm.Fork
    log: Path

    def says(self, pattern):
        def look():
            ended = self.process.poll() is not None
            found = re.search(pattern, self.log.read_text())
            assert found or not ended, self.log.read_text()
            return found

        return eventually(look)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def engine_processes(self):
        """Attempts and the inference process, which are the fork server's children."""
        children = psutil.Process(self.process.pid).children()
        return [grandchild for child in children for grandchild in child.children()]


@contextmanager
def started(*arguments, env, log, fresh=False):
    with log.open("w") as output:
        process = launch(arguments, env, fresh=fresh, cwd=None, stdout=output, stderr=output)
    try:
        yield Started(process, log)
    finally:
        process.terminate()
        try:
            process.wait(60)
        finally:
            process.kill()


@dataclass
class Server:
    url: str
    client: Client
    http: httpx.Client
    started: Started
    store: Path

    def stored_files(self):
        return {path for path in (self.store / "projects").rglob("*") if path.is_file()}

    def listed(self, collection, **filters):
        response = self.http.get(f"/v1/{collection}", params={"limit": 1000, **filters})
        return response.raise_for_status().json()["items"]

    def training(self, id, attempt=1):
        """Waits until an attempt has reported progress."""

        def look():
            job = self.client.job(id)
            assert job.status in ("queued", "running"), job.error
            return job.status == "running" and job.attempt == attempt and job.progress

        return eventually(look)


@contextmanager
def serving(env, *arguments, fresh=False):
    home, key = Path(env["L3_HOME"]), env.get("L3_API_KEY")
    command = ["serve", "--port", 0, *arguments]
    with started(*command, env=env, log=home / "serve.log", fresh=fresh) as process:
        url = process.says(r"Serving on (\S+),")[1]
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        with (
            Client(url, key, use_proxies=False) as client,
            httpx.Client(base_url=url, headers=headers, timeout=PATIENCE, trust_env=False) as http,
        ):
            yield Server(url, client, http, process, home / "store")


def detail_of(response, status):
    """The message of a problem document with this status."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()["detail"]


def write_regions(folder, count, *, seed, shift=0.0, reds=0.5, questions=True):
    """Features of one to five red or blue things for each image, as MCAN's .npz files have them."""
    rng, rows = np.random.default_rng(seed), []
    folder.mkdir(parents=True)
    for index in range(count):
        red = rng.random(rng.integers(1, 6)) < reds
        features = np.repeat(np.c_[red, ~red], 8, axis=1) + 0.1 * rng.normal(size=(len(red), 16))
        left = 12 * rng.permutation(5)[: len(red), None]
        boxes = np.array([0, 20, 10, 30]) + left * [1, 0, 1, 0]
        name = f"{index:03}.npz"
        np.savez(folder / name, x=(features + shift * LOOK).T, bbox=boxes, image_w=60, image_h=50)
        answers = {
            "How many red things are there?": int(red.sum()),
            "How many blue things are there?": int((~red).sum()),
            "Is anything red?": "yes" if red.any() else "no",
        }
        rows += [{"file_name": name, "question": q, "answer": a} for q, a in answers.items()]
    if questions:
        (folder / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


def write_classes(
    folder, count, *, seed, ground=(30, 30, 30), names=None, shuffled=False, distinct=False
):
    """A square whose colour is its class. `names` keeps some colours, under those names.

    Two squares in one place are near-duplicates, unless `distinct` gives each a ground of its own.
    """
    rng, colours = np.random.default_rng(seed), ["red", "green", "blue"]
    names, files, labels = names or dict(zip(colours, colours, strict=True)), [], []
    folder.mkdir(parents=True, exist_ok=True)
    for index, colour in zip(range(count), itertools.cycle(names)):
        pixels, (x, y) = ground + rng.integers(8, size=(32, 32, 3)), rng.integers(18, size=2)
        if distinct:
            pixels += rng.integers(90, size=(8, 8, 1)).repeat(4, 0).repeat(4, 1)
        pixels[y : y + 14, x : x + 14] = np.roll([250, 40, 40], colours.index(colour))
        files.append(f"{index:03}.png")
        labels.append(names[colour])
        Image.fromarray(pixels.astype(np.uint8)).save(folder / files[-1])
    rows = zip(files, rng.permutation(labels) if shuffled else labels, strict=True)
    (folder / "metadata.csv").write_text("\n".join(map(",".join, [("file_name", "label"), *rows])))
    return folder


def write_dials(folder, count, *, seed, ground=30):
    """A spot at an angle and a distance from the middle of a wide frame, with its masks."""
    rng, rows = np.random.default_rng(seed), ["file_name,yaw,reach_mm"]
    (folder / "masks").mkdir(parents=True)
    y, x = np.mgrid[:48, :64]
    for index in range(count):
        yaw, reach = rng.uniform(-180, 180), rng.uniform(0, 1)
        centre = (8 + 10 * reach) * np.exp(1j * np.radians(yaw)) + 32 + 24j
        spot = np.abs(x + 1j * y - centre) < 5
        pixels = rng.integers(ground, ground + 8, (48, 64, 3), np.uint8)
        pixels[spot] = 250, 40, 40
        Image.fromarray(pixels).save(folder / f"{index:03}.png")
        Image.fromarray(spot.astype(np.uint8) + 1).save(folder / "masks" / f"{index:03}.png")
        rows.append(f"{index:03}.png,{yaw:.2f},{1000 + 100 * reach:.2f}")
    (folder / "metadata.csv").write_text("\n".join(rows))
    return folder


def s3_env():
    """A store of its own in the S3 server of scripts/with-servers."""
    if not os.environ.get("L3_TEST_S3_ENDPOINT"):
        pytest.skip("L3_TEST_S3_ENDPOINT is unset; scripts/with-servers sets it if it finds `weed`")
    given = {k.replace("_TEST", ""): v for k, v in os.environ.items() if k.startswith("L3_TEST_S3")}
    url = f"s3://l3-tests/{secrets.token_hex(6)}"
    return given | {"L3_STORE_URL": url, "AWS_EC2_METADATA_DISABLED": "true"}
