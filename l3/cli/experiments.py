"""`l3 run`, `experiment` and `demo`: an experiment through the service, saved to a folder."""

import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from l3 import catalog
from l3.cli.describing import overlap_lines, summary_of
from l3.cli.destinations import OutFolder
from l3.cli.inputs import check_exists
from l3.cli.output import (
    Bars,
    print_json,
    print_scores,
    printable,
    say,
    say_absent,
)
from l3.cli.ownership import RUN
from l3.cli.saving import CHECKPOINTS, check_clashes, save
from l3.cli.serving import embedded
from l3.cli.unfinished import Record, Unfinished, fingerprint, unfinished_run
from l3.client import Client, JobFailed, ServiceError
from l3.errors import InvalidSettings
from l3.scenes import demo as recipe
from l3.scenes import write_scenes
from l3.scratch import scratch_folder
from l3.service.checks import experiment_variants, with_local_paths
from l3.service.processes import preload_engine
from l3.service.settings import ServiceSettings
from l3.service.specs import ExperimentSpec
from l3.service.views import DatasetView, JobView


@dataclass(frozen=True)
class Where:
    """What a command says besides the experiment itself."""

    out: Path
    devices: str | None
    as_json: bool


def carry_out(spec: ExperimentSpec, data: Path, where: Where, inputs: Sequence[Path] = ()) -> None:
    """The spec names its datasets by their paths from `data`. `inputs` are other files it reads."""
    service = ServiceSettings.from_environment()
    spec = _checked(service, spec, where)
    for path in _paths(spec, data).values():
        check_exists(path)
    out = OutFolder(where.out, RUN, list(_paths(spec, data).values()), inputs)
    check_clashes(spec, out)
    with unfinished_run(service, where.out) as run:
        asked = fingerprint(spec, _paths(spec, data).values())
        if service.url is None and not run.find(asked):
            shutil.rmtree(run.folder, ignore_errors=True)
        with _connected(service, run, where) as client:
            datasets, job = _finished(client, service.url is None, spec, data, run, asked, out)
            document = save(client, job, datasets, out) if job.checkpoints else {}
            _let_go(client, run)
    if job.status != "succeeded":
        if job.checkpoints:
            say(f"The steps that did finish are in {where.out}.")
        raise JobFailed(job)
    _show(spec, job, datasets, document, out, where.as_json)


def demo(
    methods: list[str] | None,
    seeds: list[int],
    settings: dict[str, Any],
    count: int | None,
    where: Where,
) -> None:
    methods = methods or recipe.METHODS
    if "l3" in methods and "steps" not in settings:
        settings = {"l3.steps": recipe.STEPS} | settings
    spec = ExperimentSpec.model_construct(
        task=recipe.TASK, methods=methods, seeds=seeds, settings=settings
    )
    _checked(ServiceSettings.from_environment(), spec, where)
    out = OutFolder(where.out, RUN)
    check_clashes(spec, out)
    out.check_folder("scenes")
    preload_engine()  # It loads while scenes render.
    with Bars() as bars:
        source, target = (
            _scenes(look, count or default_count, seed, out.path, bars)
            for look, default_count, seed in (recipe.SOURCE, recipe.TARGET)
        )
    spec = spec.model_copy(update={"source": source.name, "target": target.name})
    carry_out(spec, source.parent, where)


def _checked(service: ServiceSettings, spec: ExperimentSpec, where: Where) -> ExperimentSpec:
    """Refused now, if reading its datasets would be in vain."""
    if service.url and where.devices:
        raise InvalidSettings("The server at L3_URL has its own devices. Leave --devices out.")
    if service.url is None:
        variants = [
            v.model_copy(update={"settings": with_local_paths(v.settings)}) for v in spec.variants
        ]
        changes = {"settings": with_local_paths(spec.all_settings), "backbone": None}
        spec = spec.model_copy(update=changes | {"variants": variants})
    experiment_variants(spec)
    return spec


def _paths(spec: ExperimentSpec, data: Path) -> dict[str, Path]:
    return {name: data / name for way in spec.all_directions for _, name in way if name}


def _connected(
    service: ServiceSettings, run: Unfinished, where: Where
) -> AbstractContextManager[Client]:
    if service.url:
        return Client(service.url, service.api_key)
    return embedded(service, run.folder, where.devices)


def _scenes(look: str, count: int, seed: int, out: Path, bars: Bars) -> Path:
    """Rendered once for each folder: a finished set is used again."""
    folder = out / "scenes" / f"{look}-{count}-seed{seed}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(folder.parent) as scratch:
            write_scenes("arm", look, count, seed, scratch, bars)
            scratch.rename(folder)
    return folder


def _finished(
    client: Client,
    embedded: bool,
    spec: ExperimentSpec,
    data: Path,
    run: Unfinished,
    asked: str,
    out: OutFolder,
) -> tuple[dict[str, DatasetView], JobView]:
    with Bars() as bars:
        if not (record := _taken_up(client, run.find(asked))):
            _let_go(client, run)
            run.keep(record := _submitted(client, embedded, spec, data, asked, out, bars))
        datasets = {name: client.dataset(id) for name, id in record.datasets.items()}
        try:
            return datasets, _follow(client, record.job, bars)
        except JobFailed as failure:
            return datasets, failure.job
        except KeyboardInterrupt:
            if not embedded:  # An embedded worker saves its state as it stops.
                client.cancel(record.job)
            say(f"Stopped job {record.job}. The same command will go on with it.")
            raise


def _taken_up(client: Client, record: Record | None) -> Record | None:
    try:
        if record and client.job(record.job).status != "succeeded":
            client.retry(record.job)
        for id in record.datasets.values() if record else ():
            client.dataset(id)
    except ServiceError as error:
        if error.status not in (404, 409):
            raise
        return None
    if record:
        say(f"Going on with job {record.job}, which was interrupted.")
    return record


def _submitted(
    client: Client,
    in_place: bool,
    spec: ExperimentSpec,
    data: Path,
    asked: str,
    out: OutFolder,
    bars: Bars,
) -> Record:
    ids: dict[str, str] = {}
    with ExitStack() as undo:
        for name, path in _paths(spec, data).items():
            add = client.add_folder if in_place and path.is_dir() else client.upload
            dataset = add(path.resolve(), printable(name).replace("\n", " ")[-200:], bars)
            undo.callback(_delete, client, dataset.id)
            say_absent(name, dataset.absent_questions)
            ids[name] = dataset.id
            if dataset.report:
                say(f"{name}: {summary_of(dataset.report)}")
            if name == spec.all_directions[0].target and dataset.labelled:
                check_clashes(spec, out, labelled_target=True)
        for way in spec.all_directions:
            for line in overlap_lines(client.overlap(ids[way.source], ids[way.target])):
                say(line)
        directions = [
            {side: ids[name] for side, name in way if name} for way in spec.all_directions
        ]
        body = spec.model_dump(exclude={"kind", "source", "target", "check", "directions"})
        job = client.submit(spec.kind, directions=directions, **body)
        undo.pop_all()
    return Record(asked=asked, job=job.id, datasets=ids)


def _let_go(client: Client, run: Unfinished) -> None:
    """Each run uploads its own copies, which would otherwise pile up on the server."""
    if record := run.earlier():
        with suppress(ServiceError):
            client.cancel(record.job)
        for id in record.datasets.values():
            _delete(client, id)
    run.drop()


def _delete(client: Client, dataset: str) -> None:
    with suppress(ServiceError):
        client.delete_dataset(dataset, keep_derived=True)


def _show(
    spec: ExperimentSpec,
    job: JobView,
    datasets: dict[str, DatasetView],
    document: dict[str, Any],
    out: OutFolder,
    as_json: bool,
) -> None:
    directions = spec.all_directions
    if as_json:
        print_json(document)
    elif len(directions) > 1:
        print(out.path_of("table.md").read_text(encoding="utf-8"))
    else:
        print_scores(document["metrics"])
    for way in spec.all_directions:
        for domain, name in (("source", way.source), ("target", way.target)):
            scored = {getattr(row, domain) for row in job.metrics if row.domain == domain}
            if datasets[name].id not in scored:
                asks = catalog.find_task(spec.task).asks
                labelled = datasets[name].questions if asks else datasets[name].labelled
                lack = "too few held-out images" if labelled else "no labels"
                which = f"{domain} {name}" if len(directions) > 1 else domain
                say(f"The {which} is not scored: it has {lack}.")
    files = [name for name in out.written.values() if "/" not in name]
    say(f"Wrote {', '.join([f'{CHECKPOINTS}/', *files])} to {out.path}.")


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

    return client.wait(id, show)
