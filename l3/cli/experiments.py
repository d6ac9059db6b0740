"""`l3 run`, `experiment` and `demo`: an experiment through the service, saved to a folder."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from l3 import catalog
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
from l3.client.views import DatasetView, JobView
from l3.core.outcomes import Overlap
from l3.core.scratch import scratch_folder
from l3.data.options import NO_OPTIONS, ReadOptions
from l3.errors import InvalidSettings
from l3.report.descriptions import description_of, overlap_lines, why_unscored
from l3.scenes import demo as recipe
from l3.scenes import write_scenes
from l3.service.jobs.checks import experiment_variants, with_local_paths
from l3.service.jobs.specs import ExperimentSpec
from l3.service.runner.processes import preload_engine
from l3.service.settings import ServiceSettings


@dataclass(frozen=True)
class Where:
    """What a command says besides the experiment itself."""

    out: Path
    devices: str | None
    as_json: bool


class Given(NamedTuple):
    """A dataset as the command names it."""

    path: Path
    reading: ReadOptions


def carry_out(
    spec: ExperimentSpec,
    data: Path,
    where: Where,
    inputs: Sequence[Path] = (),
    readings: Mapping[str, ReadOptions] | None = None,
) -> None:
    """The spec names its datasets by their paths from `data`. `inputs` are other files it reads."""
    service = ServiceSettings.from_environment()
    spec = _checked(service, spec, where)
    names = (name for way in spec.all_directions for _, name in way if name)
    given = {name: Given(data / name, (readings or {}).get(name, NO_OPTIONS)) for name in names}
    paths = [own.path for own in given.values()]
    elsewhere = [
        Path(name) for own in given.values() for name in own.reading.labels if name[0] == "/"
    ]
    for path in paths:
        check_exists(path)
    if service.url and elsewhere:
        raise InvalidSettings(
            f"The server at L3_URL gets only the dataset's own files. Move {elsewhere[0]} into it."
        )
    out = OutFolder(where.out, RUN, paths, inputs)
    check_clashes(spec, out)
    with unfinished_run(service, where.out) as run:
        asked = fingerprint([spec, *(own.reading for own in given.values())], paths + elsewhere)
        if service.url is None and not run.find(asked):
            shutil.rmtree(run.folder, ignore_errors=True)
        with _connected(service, run, where) as client:
            datasets, job = _finished(client, service.url is None, spec, given, run, asked, out)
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
        task=catalog.DEMO_TASK, methods=methods, seeds=seeds, settings=settings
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
    given: Mapping[str, Given],
    run: Unfinished,
    asked: str,
    out: OutFolder,
) -> tuple[dict[str, DatasetView], JobView]:
    with Bars() as bars:
        if not (record := _taken_up(client, run.find(asked))):
            _let_go(client, run)
            run.keep(record := _submitted(client, embedded, spec, given, asked, out, bars))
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
    given: Mapping[str, Given],
    asked: str,
    out: OutFolder,
    bars: Bars,
) -> Record:
    ids: dict[str, str] = {}
    with ExitStack() as undo:
        for name, (path, reading) in given.items():
            add = client.add_folder if in_place and path.is_dir() else client.upload
            title, options = printable(name).replace("\n", " ")[-200:], reading.given
            dataset = add(path.resolve(), title, bars, **options)
            undo.callback(_delete, client, dataset.id)
            say_absent(name, dataset.absent_questions)
            ids[name] = dataset.id
            if dataset.report:
                say(description_of(name, dataset.report))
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
        print_scores(spec.task, document["metrics"])
    for way, shared in zip(directions, document["overlaps"], strict=True):
        for domain, name in (("source", way.source), ("target", way.target)):
            scored = {getattr(row, domain) for row in job.metrics if row.domain == domain}
            if datasets[name].id not in scored:
                asks = "question" in catalog.find_task(spec.task).options
                labelled = datasets[name].questions if asks else datasets[name].labelled
                lack = (
                    "too few held-out images with this task's labels" if labelled else "no labels"
                )
                which = f"{domain} {name}" if len(directions) > 1 else domain
                overlap = Overlap.model_validate(shared) if domain == "target" else None
                why = why_unscored(datasets[name].report, overlap)
                say(f"The {which} is not scored" + (f". {why}" if why else f": it has {lack}."))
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
