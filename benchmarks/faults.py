"""Runs small real jobs while parts of the service are killed, frozen, emptied and filled.

python -m benchmarks.faults [--embedded] [--jobs 200] [--faults 56] [--seed 0]

It starts its own PostgreSQL, Redis, API and three workers; or with --embedded, one `l3 serve` on
SQLite with three devices. The store is a small tmpfs, which takes the right to mount one. Without
that, it is never filled, and the report says so. It exits with 1 if a promise is broken.
"""

import os
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import psutil
import redis as redis_client
import torch
import typer

import l3
from benchmarks import servers
from benchmarks.servers import Process, l3_process, wait_for
from l3.core.progress import silent
from l3.scenes import write_scenes

LEASE_SECONDS = 4
SEEDS = 3
TRAINING = {"task": "regress", "method": "source-only", "settings": {"steps": 120, "size": 32}}
Fault = Callable[[], object]


class Rig:
    def __init__(self, folder: Path, embedded: bool, jobs: int, stack: ExitStack) -> None:
        self.store, port = folder / "store", servers.free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.faults: dict[str, Fault] = {"job process killed": self.kill_a_job}
        if stack.enter_context(_tmpfs(self.store, 64 + 2 * jobs)):
            self.faults["store full"] = self.fill_the_store
        env = {name: "" for name in os.environ if name.startswith("L3_")} | {
            "L3_HOME": str(folder),
            "L3_LEASE_SECONDS": str(LEASE_SECONDS),
            "L3_SAVE_SECONDS": "0.2",
            "L3_MAX_CRASHES": "10",  # Each fault may hit the same job.
            "OMP_NUM_THREADS": "1",
        }
        serve = partial(l3_process, "serve", "--port", port, log=folder / "api.log", env=env)
        if embedded:
            self.api = stack.enter_context(serve("--devices", "cpu,cpu,cpu"))
            self.workers = [self.api]
            self.faults["API and workers killed"] = partial(_kill, self.api)
            self.faults["API and workers frozen"] = partial(_freeze, self.api)
            return
        database, env["L3_DATABASE_URL"] = stack.enter_context(servers.postgres())
        broker, env["L3_BROKER_URL"] = stack.enter_context(servers.redis())
        self.api = stack.enter_context(serve("--no-worker"))
        self.workers = [
            stack.enter_context(l3_process("worker", log=folder / f"worker-{n}.log", env=env))
            for n in range(3)
        ]
        self.faults |= {
            "worker killed": lambda: _kill(self.busy()[0]),
            "worker frozen": lambda: _freeze(self.busy()[0]),
            "API killed": partial(_kill, self.api),
            "Redis flushed": redis_client.Redis.from_url(env["L3_BROKER_URL"]).flushall,
            "Redis restarted": partial(_kill, broker),
            "PostgreSQL restarted": partial(_kill, database, signal.SIGQUIT),
        }

    def busy(self) -> tuple[Process, psutil.Process]:
        """A worker with a job's process, which is a child of its fork server."""
        found: list[tuple[Process, psutil.Process]] = []

        def look() -> bool:
            with suppress(psutil.NoSuchProcess):
                for worker in self.workers:
                    jobs = (job for child in worker.process.children() for job in child.children())
                    found.extend(
                        (worker, job) for job in jobs if job.nice() > worker.process.nice()
                    )
            return bool(found)

        wait_for(look, "a job to run")
        return random.choice(found)

    def kill_a_job(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self.busy()[1].kill()

    def fill_the_store(self) -> None:
        filler, until = self.store / "filler", time.monotonic() + 3
        with filler.open("wb", buffering=0) as file:
            while time.monotonic() < until:  # Jobs free room as they fail.
                try:
                    file.write(bytes(2**16))
                except OSError:
                    time.sleep(0.01)
        filler.unlink()


def _kill(victim: Process, how: signal.Signals = signal.SIGKILL) -> None:
    victim.stop(how)
    time.sleep(1)
    victim.start()


def _freeze(victim: Process) -> None:
    victim.process.suspend()
    time.sleep(LEASE_SECONDS + 3)
    victim.process.resume()


@contextmanager
def _tmpfs(folder: Path, megabytes: int) -> Iterator[bool]:
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "l3-faults", folder]
    mounted = not subprocess.run(mount, capture_output=True, check=False).returncode
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


def _unbroken(scenes: Path) -> tuple[list[bytes], dict[str, float]]:
    """Each seed's checkpoint from the engine alone, and the first one's scores."""
    torch.set_num_threads(1)
    dataset, files = l3.Dataset.scan(scenes), []
    for seed in reversed(range(SEEDS)):
        trained = l3.train(dataset, **TRAINING, seed=seed, workspace=l3.Workspace(device="cpu"))
        trained.save(scenes.parent / "unbroken")
        files.insert(0, (scenes.parent / "unbroken").read_bytes())
    return files, {score.name: score.value for score in l3.evaluate(trained, dataset)}


def run(folder: Path, embedded: bool, jobs: int, faults: int) -> tuple[Counter, Counter]:
    """How often each fault came, and what was found."""
    write_scenes("arm", "toy", 60, 0, folder / "scenes", silent)
    unbroken, scores = _unbroken(folder / "scenes")
    with ExitStack() as stack:
        rig = Rig(folder, embedded, jobs, stack)
        client = stack.enter_context(l3.Client(rig.url, patience=300, use_proxies=False))
        dataset = client.upload(folder / "scenes").id
        first = client.run("train", dataset=dataset, **TRAINING).id

        def submit(number: int) -> str:
            if number % 4 == 3:
                return client.submit("evaluate", checkpoint=first, dataset=dataset).id
            return client.submit("train", dataset=dataset, seed=number % SEEDS, **TRAINING).id

        plan, accepted = list(islice(cycle(rig.faults), faults)), []
        random.shuffle(plan)
        with ThreadPoolExecutor(1) as submitting:
            for turn, name in enumerate(plan):
                # Half come before the fault, so that it hits running work, and half during it.
                numbers = range(turn * jobs // faults, (turn + 1) * jobs // faults)
                accepted += map(submit, numbers[::2])
                rig.busy()
                time.sleep(random.uniform(0, 0.3))
                during = submitting.map(submit, numbers[1::2])
                rig.faults[name]()
                accepted += during

        def unfinished() -> int:
            return sum(job.status in ("queued", "running") for job in client.jobs())

        with suppress(TimeoutError):
            wait_for(lambda: time.sleep(1) or not unfinished(), "the queue to empty", 60 + 3 * jobs)
        found = Counter({"accepted": len(accepted), "left unfinished": unfinished()})
        stored = {job.id: job for job in client.jobs()}
        found["made twice"] = len(stored.keys() - {first, *accepted})
        for id in accepted:
            job, said = stored.get(id), [line.message for line in client.logs(id)]
            found["lost"] += job is None or job.status != "succeeded"
            if job is None or job.status != "succeeded":
                print(id, *said, sep="\n  ")
                continue
            found["taken up again"] += job.attempt > 1
            found["resumed in mid-training"] += any(
                line.startswith("Training: from") and "from 1 of" not in line for line in said
            )
            found["two results"] += said.count("Succeeded.") > 1 or len(job.metrics) > len(scores)
            if job.kind == "train":
                file = client.download_checkpoint(id, folder / "downloaded")
                found["corrupt"] += file.read_bytes() != unbroken[job.spec["seed"]]
            else:
                found["corrupt"] += {row.name: row.value for row in job.metrics} != scores
    return Counter(plan), found


BROKEN = ("lost", "made twice", "two results", "corrupt", "left unfinished")


def main(embedded: bool = False, jobs: int = 200, faults: int = 56, seed: int = 0) -> None:
    random.seed(seed)
    with tempfile.TemporaryDirectory(prefix="l3-faults-") as folder:
        came, found = run(Path(folder), embedded, jobs, faults)
    for name, count in [*sorted(came.items()), ("store full", 0), *sorted(found.items())]:
        if count or name not in came:
            print(f"| {name} | {count} |")
    raise typer.Exit(any(found[name] for name in BROKEN))


if __name__ == "__main__":
    typer.run(main)
