"""`l3 run` and `l3 demo`: an experiment through the service, saved to a folder."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from l3 import catalog
from l3.cli.inputs import check_exists
from l3.cli.options import check_out
from l3.cli.output import Bars, print_json, print_scores, printable, say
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

_PICTURE = "results.png"


def run(
    task: str,
    methods: list[str],
    source: Path,
    target: Path,
    seeds: list[int],
    settings: dict[str, Any],
    out: Path,
    as_json: bool,
) -> None:
    service = ServiceSettings.from_environment()
    spec = _checked(service, task, methods, seeds, settings)
    for path in (source, target):
        check_exists(path)
    check_out(out, source, target)
    with _connected(service) as client:
        _experiment(client, service.url is None, spec, source, target, out, as_json)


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
    known = {
        name
        for method in (catalog.BASELINE, *methods)
        for name in catalog.find_method(recipe.TASK, method).settings.model_fields
    }
    defaults = {name: value for name, value in recipe.SETTINGS.items() if name in known}
    spec = _checked(service, recipe.TASK, methods, seeds, defaults | settings)
    check_out(out)
    # Connected first, so that the engine loads while scenes render.
    with _connected(service) as client:
        with Bars() as bars:
            source, target = (
                _scenes(look, count or default_count, seed, out, bars)
                for look, default_count, seed in (recipe.SOURCE, recipe.TARGET)
            )
        _experiment(client, service.url is None, spec, source, target, out, as_json)


def _checked(
    service: ServiceSettings,
    task: str,
    methods: list[str],
    seeds: list[int],
    settings: dict[str, Any],
) -> dict[str, Any]:
    """The job without its datasets, refused now if reading those would be in vain."""
    if service.url is None:
        settings = with_local_paths(settings)
    spec: dict[str, Any] = {"task": task, "methods": methods, "settings": settings}
    experiment_variants(ExperimentSpec.model_construct(**spec))
    return spec | {"seeds": seeds}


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
    client: Client,
    in_place: bool,
    spec: dict[str, Any],
    source: Path,
    target: Path,
    out: Path,
    as_json: bool,
) -> None:
    try:
        with Bars() as bars, ExitStack() as stack:
            datasets = [
                stack.enter_context(_dataset(client, path, in_place, bars))
                for path in (source, target)
            ]
            job = client.submit("experiment", source=datasets[0].id, target=datasets[1].id, **spec)
            job = _follow(client, job.id, bars)
    except JobFailed as failure:
        if failure.job.checkpoints:
            _save(client, failure.job, out)
            say(f"The steps that did finish are in {out}.")
        raise
    document = _save(client, job, out)
    if as_json:
        print_json(document)
    else:
        print_scores(document["metrics"])
    for domain, dataset in zip(("source", "target"), datasets, strict=True):
        if all(metric.domain != domain for metric in job.metrics):
            lack = "too few held-out images" if dataset.labelled else "no labels"
            say(f"The {domain} is not scored: it has {lack}.")
    say(f"Wrote {', '.join(['metrics.json', 'checkpoints/', *job.files])} to {out}.")


@contextmanager
def _dataset(client: Client, path: Path, in_place: bool, bars: Bars) -> Iterator[DatasetView]:
    name = printable(str(path)).replace("\n", " ")[-200:]
    if in_place and path.is_dir():
        dataset = client.add_folder(path.resolve(), name, bars)
    else:
        dataset = client.upload(path, name, bars)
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


def _save(client: Client, job: JobView, out: Path) -> dict[str, Any]:
    files = {}
    for checkpoint in map(client.checkpoint, job.checkpoints):
        stage = "adapted" if checkpoint.parent else "trained"
        name = Path(f"{checkpoint.method}-seed{checkpoint.manifest['seed']}-{stage}").name
        files[checkpoint.id] = out / "checkpoints" / f"{name}.safetensors"
        client.download_checkpoint(checkpoint.id, files[checkpoint.id])
    if _PICTURE in job.files:
        client.download_file(job.id, _PICTURE, out / _PICTURE)
    else:
        (out / _PICTURE).unlink(missing_ok=True)  # An earlier run's would mislead.
    fields = {"method", "domain", "name", "value", "seed", "samples"}
    document = {
        "metrics": [
            metric.model_dump(include=fields | {"condition"} if metric.condition else fields)
            | {"checkpoint": str(files[metric.checkpoint])}
            for metric in job.metrics
        ],
        "task": job.spec["task"],
        "settings": job.spec["settings"],
        "checkpoints": [str(file) for file in files.values()],
        "picture": str(out / _PICTURE) if _PICTURE in job.files else None,
    }
    with filling(out) as scratch:
        (scratch / "metrics.json").write_bytes(to_json(document, indent=2) + b"\n")
    return document
