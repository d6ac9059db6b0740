"""Times each task's default method through Python, the command line and REST."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import l3
from benchmarks.photographs import choose
from benchmarks.servers import free_port, l3_process
from benchmarks.timing import HERE, command, environment
from l3 import catalog
from l3.scenes import write_scenes

STEPS = 20
SCENES = {
    "disentangle": ("arm", "toy", "real"),
    "causal": ("sunlight", "original", "metal"),
    "regress": ("arm", "toy", "real"),
    "vqa": ("counting", "toy", "real"),
}
"""The kind of scene, and its source and target looks. Other tasks get photographs."""


@dataclass(frozen=True)
class Case:
    task: str
    source: Path
    target: Path

    @property
    def settings(self) -> dict[str, int]:
        """Every loop is cut to a few steps, so that the work around training shows."""
        task = catalog.find_task(self.task)
        fields = task.methods[task.default_method].settings.model_fields
        return {name: STEPS for name in fields if name.endswith("steps")}

    @property
    def options(self) -> dict[str, str]:
        asks = "question" in catalog.find_task(self.task).options
        return {"question": "How many spheres are there?"} if asks else {}


def case_of(task: str, count: int, photographs: Path, scratch: Path) -> Case:
    """Return a task's datasets. Scenes bring their own masks, since SAM has its own benchmark."""
    if task not in SCENES:
        return Case(task, *(choose(photographs, scratch, start, count) for start in (0, count)))
    (kind, *looks), folders = SCENES[task], []
    for seed, look in enumerate(looks):
        folders.append(folder := scratch / f"{kind}-{look}-{count}")
        if not (folder / "masks").exists():
            write_scenes(kind, look, count, seed, folder)
            (folder / "true-masks").rename(folder / "masks")
    return Case(task, *folders)


# Each of these generators trains, adapts and predicts from an empty cache, and yields after each.


def through_python(case: Case) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as name:
        workspace, file = l3.Workspace(Path(name) / "cache"), Path(name) / "model.safetensors"
        l3.train(case.source, case.task, settings=case.settings, workspace=workspace).save(file)
        yield
        l3.adapt(l3.load(file), case.target, workspace=workspace).save(file)
        yield
        l3.predict(l3.load(file), case.target, workspace=workspace, **case.options)
        yield


def through_commands(case: Case) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as name:
        env = environment(HERE, Path(name) / "home")
        trained, adapted = (Path(name) / f"{stage}.safetensors" for stage in ("source", "adapted"))
        sets = [f"--set={key}={value}" for key, value in case.settings.items()]
        command(env, "train", case.source, "--task", case.task, *sets, "--out", trained)
        yield
        command(env, "adapt", trained, case.target, "--out", adapted)
        yield
        options = [f"--{key}={value}" for key, value in case.options.items()]
        command(env, "predict", adapted, case.target, "--json", *options)
        yield


@contextmanager
def through_rest() -> Iterator[Callable[[Case], Iterator[None]]]:
    """Start a service, and give the generator that uses it. Uploads count towards the times."""

    def work(case: Case) -> Iterator[None]:
        client.clear_cache()
        source = client.upload(case.source).id
        trained = client.run("train", task=case.task, dataset=source, settings=case.settings)
        yield
        target = client.upload(case.target).id
        adapted = client.run("adapt", checkpoint=trained.id, dataset=target)
        yield
        job = client.run("predict", checkpoint=adapted.id, dataset=target, **case.options)
        client.download_file(job.id, "predictions.json", Path(name) / f"{job.id}.json")
        yield

    with tempfile.TemporaryDirectory() as name:
        env, port = environment(HERE, Path(name) / "home"), free_port()
        with (
            l3_process("serve", "--port", port, log=Path(name) / "log", env=env),
            l3.Client(f"http://127.0.0.1:{port}", use_proxies=False) as client,
        ):
            yield work
