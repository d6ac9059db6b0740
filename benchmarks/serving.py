"""What the service costs beside the engine, and how it scales. Each figure is a ratio from one run.

python -m benchmarks.serving inference|job|cancel|importing|upload|listing [--postgres]
"""

import asyncio
import io
import os
import statistics
import tarfile
import tempfile
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import httpx
import numpy as np
import psutil
import torch
import typer
from PIL import Image
from sqlalchemy import insert, text

import l3
from benchmarks import servers
from benchmarks.class_sets import DINOV2, written
from l3.core.progress import silent
from l3.data.images import read_image
from l3.scenes import write_scenes
from l3.service.backend import connect
from l3.service.db.tables import JobRow
from l3.service.ids import new_id
from l3.service.settings import ServiceSettings

CLIENTS, REQUESTS, ROUNDS = 16, 160, 3

app = typer.Typer()


@dataclass
class Service:
    folder: Path
    url: str
    client: l3.Client
    process: psutil.Process
    settings: ServiceSettings


@contextmanager
def service(postgres: bool, *arguments: str) -> Iterator[Service]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="l3-")))
        given, port = {"home": str(folder / "home")}, servers.free_port()
        if postgres:
            given["database_url"] = stack.enter_context(servers.postgres())[1]
            given["broker_url"] = stack.enter_context(servers.redis())[1]
        env = {name: "" for name in os.environ if name.startswith("L3_")}
        env |= {f"L3_{name.upper()}": value for name, value in given.items()}
        server = servers.l3_process(
            "serve", "--port", port, *arguments, log=folder / "log", env=env
        )
        url, process = f"http://127.0.0.1:{port}", stack.enter_context(server).process
        client = stack.enter_context(l3.Client(url, use_proxies=False))
        servers.wait_for(lambda: _is_idle(process), "the engine to load")
        yield Service(folder, url, client, process, ServiceSettings.model_validate(given))


def _is_idle(process: psutil.Process) -> bool:
    return max(own.cpu_percent(0.5) for own in (process, *process.children(recursive=True))) < 20


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@contextmanager
def peak_of(measure: Callable[[], int]) -> Iterator[list[int]]:
    peak, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            with suppress(psutil.Error):
                peak[0] = max(peak[0], measure())

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()


@app.command()
def inference(backbone: str = DINOV2, postgres: bool = False) -> None:
    """Images a second over HTTP, one to a request, against batches of 16 decoded in process."""
    rng, files = np.random.default_rng(0), []
    for _ in range(CLIENTS):
        coarse = Image.fromarray(rng.integers(256, size=(24, 32, 3), dtype=np.uint8))
        coarse.resize((640, 480)).save(buffer := io.BytesIO(), "JPEG")
        files.append(buffer.getvalue())
    with service(postgres, "--no-worker") as running:
        examples = ((read_image(file, ""), n % 2) for n, file in enumerate(files))
        trained = l3.train(
            written(running.folder / "data", examples), "classify", None, {"backbone": backbone}
        )
        trained.save(running.folder / "checkpoint")
        env = {
            f"L3_{k.upper()}": str(v)
            for k, v in running.settings.model_dump(exclude_unset=True).items()
        }
        with servers.l3_process("worker", log=running.folder / "worker", env=env):
            id = running.client.upload_checkpoint(running.folder / "checkpoint").id
        predictor = l3.Predictor(trained)

        def in_process() -> None:
            for _ in range(REQUESTS // CLIENTS):
                predictor.predict([read_image(file, "") for file in files])

        async def caller(http: httpx.AsyncClient, file: bytes) -> None:
            for _ in range(REQUESTS // CLIENTS):
                (await http.post(f"/v1/checkpoints/{id}/predict", content=file)).raise_for_status()

        async def over_http() -> None:
            async with httpx.AsyncClient(
                base_url=running.url, timeout=600, trust_env=False
            ) as http:
                await asyncio.gather(*(caller(http, file) for file in files))

        running.client.predict(id, next((running.folder / "data").glob("*.png")))
        times = [
            (seconds(in_process), seconds(lambda: asyncio.run(over_http()))) for _ in range(ROUNDS)
        ]
    own, served = (REQUESTS / statistics.median(column) for column in zip(*times, strict=True))
    print(f"{backbone}, {torch.get_num_threads()} threads")
    print(f"{served:.1f} against {own:.1f} a second, {served / own:.2f}")


@app.command()
def job(steps: int = 9000, postgres: bool = False) -> None:
    """From submitting a job to seeing it done, against the same call of the engine."""
    with service(postgres) as running:
        write_scenes("arm", "toy", 500, 0, scenes := running.folder / "scenes", silent)
        dataset, id = l3.Dataset.scan(scenes), running.client.upload(scenes).id

        def both(steps: int) -> tuple[float, float]:
            asked = {"task": "regress", "method": "source-only", "settings": {"steps": steps}}
            own = seconds(lambda: l3.train(dataset, **asked).save(running.folder / "checkpoint"))
            return own, seconds(lambda: running.client.run("train", dataset=id, **asked))

        both(10)
        times = [both(steps) for _ in range(ROUNDS)]
    for own, served in times:
        print(f"{served:.1f} s against {own:.1f} s, {served / own:.2f}")


@app.command()
def cancel(postgres: bool = False) -> None:
    """From cancelling a job in training until its worker has begun the next."""
    with service(postgres) as running:
        write_scenes("arm", "toy", 60, 0, scenes := running.folder / "scenes", silent)
        client, times = running.client, []
        asked = {"task": "regress", "method": "source-only", "settings": {"steps": 10**6}}
        dataset = client.upload(scenes).id
        ids = [client.submit("train", dataset=dataset, **asked).id for _ in range(6)]
        for first, second in pairwise(ids):
            servers.wait_for(lambda id=first: client.job(id).progress is not None, "training")
            start = time.perf_counter()
            client.cancel(first)
            servers.wait_for(lambda id=second: client.job(id).status == "running", "the next job")
            times.append(time.perf_counter() - start)
    print(f"at most {max(times):.1f} s, of {len(times)}")


def _archive(path: Path, count: int) -> Path:
    def files() -> Iterator[tuple[str, bytes]]:
        for n in range(count):
            Image.new("RGB", (32, 32), n).save(buffer := io.BytesIO(), "PNG")
            yield f"images/{n:07}.png", buffer.getvalue()
        rows = (f"images/{n:07}.png,class {n % 31}\n" for n in range(count))
        yield "metadata.csv", ("file_name,label\n" + "".join(rows)).encode()

    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as zipped:
            for name, content in files():
                zipped.writestr(name, content)
    else:
        with tarfile.open(path, "w") as tarred:
            for name, content in files():
                (info := tarfile.TarInfo(name)).size = len(content)
                tarred.addfile(info, io.BytesIO(content))
    return path


@app.command()
def importing(postgres: bool = False) -> None:
    """An upload until it is ready. Memory is the importing process's, and that with the API's."""
    with service(postgres, "--no-worker") as running:
        running.client.upload(_archive(running.folder / "first.zip", 10))
        others = set(running.process.children())

        def memory() -> int:
            return sum(c.memory_info().rss for c in running.process.children() if c not in others)

        for kind in ("zip", "tar"):
            found = []
            for count in (10_000, 100_000):
                archive = _archive(running.folder / f"{count}.{kind}", count)
                with peak_of(memory) as peak:
                    took = seconds(lambda archive=archive: running.client.upload(archive))
                found.append(
                    (took, peak[0] / 1e6, (peak[0] + running.process.memory_info().rss) / 1e6)
                )
            for name, few, many in zip(("s", "MB", "MB with the API"), *found, strict=True):
                print(f"{kind}: {few:.1f} to {many:.1f} {name}, {many / few:.2f}")


@app.command()
def upload(gigabytes: float = 5, postgres: bool = False) -> None:
    """What one body of this size adds to the API's memory."""
    chunk = os.urandom(10**6)
    with service(postgres, "--no-worker") as running:
        before, body = (
            running.process.memory_info().rss,
            (chunk for _ in range(int(gigabytes * 1000))),
        )
        with peak_of(lambda: running.process.memory_info().rss) as peak:
            sent = httpx.post(
                f"{running.url}/v1/datasets", content=body, timeout=600, trust_env=False
            )
            sent.raise_for_status()
    print(f"{gigabytes} GB added {(peak[0] - before) / 1e6:.0f} MB to {before / 1e6:.0f} MB")


@app.command()
def listing(postgres: bool = False) -> None:
    """The median request at 100,000 finished jobs, against that at 100."""
    with (
        service(postgres, "--no-worker") as running,
        connect(running.settings, worker_here=False) as backend,
        httpx.Client(base_url=f"{running.url}/v1", trust_env=False) as http,
    ):
        ids, found = [], []
        for total in (100, 100_000):
            ids += (new := [new_id() for _ in range(total - len(ids))])
            row = {"project_id": "default", "kind": "evaluate", "spec": {}, "status": "succeeded"}
            with backend.database.write() as session:
                session.execute(insert(JobRow), [row | {"id": id} for id in new])
                if postgres:  # As its autovacuum would within a minute.
                    session.execute(text("ANALYZE"))
            paths = {
                "one job": f"/jobs/{ids[-1]}",
                "the first 50": "/jobs?limit=50",
                "the last 50": f"/jobs?limit=50&after={ids[-51]}",
                "those running": "/jobs?status=running",
                "those failed": "/jobs?status=failed",
                "those of a kind": "/jobs?kind=adapt",
                "a job's log": f"/jobs/{ids[-1]}/logs",
                "a job's metrics": f"/metrics?job={ids[-1]}",
            }
            found.append(
                [
                    statistics.median(
                        seconds(lambda p=p: http.get(p).raise_for_status()) for _ in range(40)
                    )
                    for p in paths.values()
                ]
            )
    for name, few, many in zip(paths, *found, strict=True):
        print(f"{name}: {1000 * few:.1f} to {1000 * many:.1f} ms, {many / few:.2f}")


if __name__ == "__main__":
    app()
