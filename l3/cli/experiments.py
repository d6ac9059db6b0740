"""`l3 run`, `experiment` and `demo`: an experiment through the service, saved to a folder."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from l3 import catalog
from l3.cli.inputs import check_exists
from l3.cli.options import check_out
from l3.cli.output import (
    Bars,
    print_json,
    print_scores,
    printable,
    say,
    say_absent,
    say_shift,
    say_verdict,
)
from l3.cli.serving import embedded
from l3.client import Client, JobFailed, ServiceError
from l3.folders import filling
from l3.scenes import demo as recipe
from l3.scenes import write_scenes
from l3.service.checks import experiment_variants, with_local_paths
from l3.service.jsontext import to_json
from l3.service.settings import ServiceSettings
from l3.service.specs import ExperimentSpec
from l3.service.views import DatasetView, JobView

_TABLES = ("table.json", "table.csv", "table.md")
_FILES = (
    *_TABLES,
    "results.png",
    "scores.png",
    "traversals.png",
    "graph.png",
    "answers.png",
    "noise.png",
    "classes.csv",
    "confusion.csv",
    "confusion.png",
    "weights.csv",
    "weights.png",
)


def carry_out(spec: ExperimentSpec, data: Path, out: Path, as_json: bool) -> None:
    """The spec names its datasets by their paths from `data`."""
    service = ServiceSettings.from_environment()
    spec = _checked(service, spec)
    for path in _paths(spec, data).values():
        check_exists(path)
        check_out(out, path)
    with _connected(service) as client:
        _experiment(client, service.url is None, spec, data, out, as_json)


def demo(
    methods: list[str] | None,
    seeds: list[int],
    settings: dict[str, Any],
    count: int | None,
    out: Path,
    as_json: bool,
) -> None:
    service = ServiceSettings.from_environment()
    methods = methods or recipe.METHODS
    if "l3" in methods and "steps" not in settings:
        settings = {"l3.steps": recipe.STEPS} | settings
    spec = ExperimentSpec.model_construct(
        task=recipe.TASK, methods=methods, seeds=seeds, settings=settings
    )
    spec = _checked(service, spec)
    check_out(out)
    # Connected first, so that the engine loads while scenes render.
    with _connected(service) as client:
        with Bars() as bars:
            source, target = (
                _scenes(look, count or default_count, seed, out, bars)
                for look, default_count, seed in (recipe.SOURCE, recipe.TARGET)
            )
        spec = spec.model_copy(update={"source": source.name, "target": target.name})
        _experiment(client, service.url is None, spec, source.parent, out, as_json)


def _checked(service: ServiceSettings, spec: ExperimentSpec) -> ExperimentSpec:
    """Refused now, if reading its datasets would be in vain."""
    if service.url is None:
        variants = [
            v.model_copy(update={"settings": with_local_paths(v.settings)}) for v in spec.variants
        ]
        changes = {"settings": with_local_paths(spec.all_settings), "backbone": None}
        spec = spec.model_copy(update=changes | {"variants": variants})
    experiment_variants(spec)
    return spec


def _paths(spec: ExperimentSpec, data: Path) -> dict[str, Path]:
    return {name: data / name for way in spec.all_directions for name in (way.source, way.target)}


def _connected(service: ServiceSettings) -> AbstractContextManager[Client]:
    return Client(service.url, service.api_key) if service.url else embedded(service)


def _scenes(look: str, count: int, seed: int, out: Path, bars: Bars) -> Path:
    """Rendered once for each folder: a finished set is used again."""
    folder = out / "scenes" / f"{look}-{count}-seed{seed}"
    if not folder.exists():
        with filling(folder.parent) as scratch:
            write_scenes("arm", look, count, seed, scratch / folder.name, bars)
    return folder


def _experiment(
    client: Client, in_place: bool, spec: ExperimentSpec, data: Path, out: Path, as_json: bool
) -> None:
    datasets: dict[str, DatasetView] = {}
    try:
        with Bars() as bars, ExitStack() as stack:
            for name, path in _paths(spec, data).items():
                datasets[name] = stack.enter_context(_dataset(client, name, path, in_place, bars))
            directions = [
                {"source": datasets[way.source].id, "target": datasets[way.target].id}
                for way in spec.all_directions
            ]
            body = spec.model_dump(exclude={"kind", "source", "target", "directions"})
            job = _follow(client, client.submit(spec.kind, directions=directions, **body).id, bars)
    except JobFailed as failure:
        if failure.job.checkpoints:
            _save(client, failure.job, datasets, out)
            say(f"The steps that did finish are in {out}.")
        raise
    document = _save(client, job, datasets, out)
    if as_json:
        print_json(document)
    elif len(directions) > 1:
        print((out / "table.md").read_text(encoding="utf-8"))
    else:
        print_scores(document["metrics"])
    for way in spec.all_directions:
        for domain, name in way:
            scored = {getattr(row, domain) for row in job.metrics if row.domain == domain}
            if datasets[name].id not in scored:
                asks = catalog.find_task(spec.task).asks
                labelled = datasets[name].questions if asks else datasets[name].labelled
                lack = "too few held-out images" if labelled else "no labels"
                which = f"{domain} {name}" if len(directions) > 1 else domain
                say(f"The {which} is not scored: it has {lack}.")
    say(f"Wrote {', '.join(['metrics.json', 'checkpoints/', *job.files])} to {out}.")


@contextmanager
def _dataset(
    client: Client, name: str, path: Path, in_place: bool, bars: Bars
) -> Iterator[DatasetView]:
    name = printable(name).replace("\n", " ")[-200:]
    if in_place and path.is_dir():
        dataset = client.add_folder(path.resolve(), name, bars)
    else:
        dataset = client.upload(path, name, bars)
    say_absent(name, dataset.absent_questions)
    try:
        yield dataset
    finally:
        # Each run uploads its own copy, which would otherwise pile up on the server.
        with suppress(ServiceError):
            client.delete_dataset(dataset.id)


def _follow(client: Client, id: str, bars: Bars) -> JobView:
    said: set[str] = set()

    def show(job: JobView) -> None:
        for warning in set(job.warnings) - said:
            said.add(warning)
            say(warning)
        if (progress := job.progress) and progress.done < progress.total:
            if progress.step or progress.stage != job.kind:
                bars.overall(progress.stage, progress.done, progress.total)
            if step := progress.step:
                bars(step.stage, step.done, step.total)

    try:
        return client.wait(id, show)
    except KeyboardInterrupt:
        client.cancel(id)
        say(f"Cancelled job {id}.")
        raise


def _save(
    client: Client, job: JobView, datasets: dict[str, DatasetView], out: Path
) -> dict[str, Any]:
    names: dict[str | None, str] = {dataset.id: name for name, dataset in datasets.items()}
    files: dict[str, Path] = {}
    verdicts = []
    for checkpoint in map(client.checkpoint, job.checkpoints):
        stage = "adapted" if checkpoint.parent else "trained"
        name = f"{checkpoint.method}-seed{checkpoint.manifest['seed']}-{stage}"
        if noise := checkpoint.manifest.get("noise"):
            name += f"-noise{noise}"
        if hold_out := checkpoint.manifest.get("hold_out"):
            name += "-held-out"
        if len(job.spec["directions"]) > 1:
            domains = [names[id][-60:] for id in (checkpoint.source, checkpoint.target) if id]
            name = f"{'-to-'.join(domains)}-{name}"
        name = re.sub(r"[^\w.-]+", "_", name).lstrip(".")
        if any(file.stem == name for file in files.values()):
            name += f"-{checkpoint.id}"
        files[checkpoint.id] = out / "checkpoints" / f"{name}.safetensors"
        client.download_checkpoint(checkpoint.id, files[checkpoint.id])
        say_shift(name, checkpoint.manifest.get("shift"))
        if (verdict := checkpoint.manifest.get("verdict")) and not hold_out:
            say_verdict(name, verdict)
            run = {"method": checkpoint.method, "seed": checkpoint.manifest["seed"]}
            run |= {"source": names.get(checkpoint.source), "target": names.get(checkpoint.target)}
            verdicts.append(run | {"checkpoint": str(files[checkpoint.id])} | verdict)
    for name in _FILES:
        if name in job.files:
            client.download_file(job.id, name, out / name)
        else:
            (out / name).unlink(missing_ok=True)  # An earlier run's would mislead.
    fields = {"method", "domain", "name", "value", "seed", "samples"}
    document = {
        "metrics": [
            metric.model_dump(include=fields | {"condition"} if metric.condition else fields)
            | {"source": names.get(metric.source), "target": names.get(metric.target)}
            | {"checkpoint": str(files[metric.checkpoint])}
            for metric in job.metrics
        ],
        "verdicts": verdicts,
        "warnings": job.warnings,
        "task": job.spec["task"],
        "settings": job.spec["settings"],
        "checkpoints": [str(file) for file in files.values()],
        "files": [str(out / name) for name in _FILES if name in job.files],
    }
    with filling(out) as scratch:
        (scratch / "metrics.json").write_bytes(to_json(document, indent=2) + b"\n")
    return document
