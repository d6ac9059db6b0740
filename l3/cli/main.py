"""The commands. Each imports what it needs, so that help and refusals come at once."""

import os
import sys
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer
from typer import Argument, Option

import l3
from l3.cli import datasets, operating, porting
from l3.cli import options as of
from l3.cli.output import (
    Bars,
    print_json,
    print_predictions,
    print_scores,
    print_table,
    report_checkpoint,
    say,
    say_findings,
)
from l3.cli.reading import for_each, for_one, reads_datasets, reads_images, tables_of
from l3.core.settings import MAX_NOISE
from l3.core.signals import stop_as_on_ctrl_c
from l3.data.options import ReadOptions
from l3.errors import InvalidSettings, L3Error
from l3.service.errors import describe

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(l3.__version__)
        raise typer.Exit


@app.callback(help=l3.__doc__)
def _root(
    version: Annotated[bool, Option("--version", callback=_print_version, is_eager=True)] = False,
) -> None:
    pass


@app.command()
def demo(
    method: of.Methods = None,
    seed: of.Seeds = None,
    count: Annotated[int | None, Option(min=1, help="Scenes to render for each domain.")] = None,
    sets: of.Sets = None,
    out: of.OutFolder = Path("l3-demo"),
    devices: of.Devices = None,
    as_json: of.Json = False,
) -> None:
    """Render two domains, then train, adapt and evaluate on them."""
    from l3.cli import experiments

    where = experiments.Where(out, devices, as_json)
    experiments.demo(method, seed or [0], of.read_settings(sets), count, where)


@app.command()
@reads_datasets
def run(
    reading: ReadOptions,
    task: of.Task,
    source: Annotated[Path, Option(help="A labelled folder, zip or tar.")],
    target: Annotated[Path, Option(help="The same for the new domain. Labels only score.")],
    method: of.Methods = None,
    seed: of.Seeds = None,
    noise: Annotated[
        list[int] | None,
        Option(min=0, max=MAX_NOISE, help="Also adapt and score at these steps of noise."),
    ] = None,
    check: of.Check = None,
    target_labels: Annotated[
        list[str] | None, Option(metavar="FILE", help="As --labels, for the target.")
    ] = None,
    column: of.Columns = None,
    angle: of.Angles = None,
    shares: of.Shares = None,
    backbone: of.Backbone = None,
    sets: of.Sets = None,
    out: of.OutFolder = Path("l3-run"),
    devices: of.Devices = None,
    as_json: of.Json = False,
) -> None:
    """Train, adapt and evaluate, by default with l3 or auto, and always beside source-only."""
    from l3.cli import experiments
    from l3.service.jobs.specs import ExperimentSpec

    named = {"columns": of.listed(column), "angles": of.listed(angle)}
    settings = of.read_settings(
        sets, backbone=backbone, class_shares=of.read_shares(shares), **named
    )
    spec = ExperimentSpec.model_construct(
        task=task,
        methods=method or [],
        source=str(source),
        target=str(target),
        check=str(check) if check else None,
        seeds=seed or [0],
        noise=noise or [],
        settings=settings,
    )
    where = experiments.Where(out, devices, as_json)
    paths = [source, target, check]
    readings = dict(zip(map(str, paths), for_each(reading, *paths), strict=True))
    if target_labels:
        readings[str(target)] = for_one(reading, target, target_labels)
    inputs = [*of.files_named(settings, shares), *tables_of(reading)]
    experiments.carry_out(spec, Path(), where, inputs, readings)


@app.command()
@reads_datasets
def experiment(
    reading: ReadOptions,
    recipe: Annotated[Path, Argument(help="A TOML file: methods, directions and seeds.")],
    data: Annotated[Path, Option(help="The folder that its datasets' paths start from.")] = Path(),
    out: of.OutFolder = Path("l3-run"),
    devices: of.Devices = None,
    as_json: of.Json = False,
) -> None:
    """Run every method of a recipe, in every direction, with every seed."""
    from l3.cli import experiments
    from l3.cli.recipes import read_recipe

    where = experiments.Where(out, devices, as_json)
    spec = read_recipe(recipe)
    readings = {name: reading for way in spec.all_directions for _, name in way if name}
    experiments.carry_out(spec, data, where, [recipe], readings)


@app.command()
@reads_datasets
def train(
    reading: ReadOptions,
    folder: of.Folder,
    task: of.Task,
    out: of.OutFile,
    method: Annotated[str | None, Option(help="By default the task's own.")] = None,
    target: Annotated[Path | None, Option(help="For a method that trains with it: dann.")] = None,
    hold_out: of.HoldOut = False,
    seed: of.Seed = 0,
    column: of.Columns = None,
    angle: of.Angles = None,
    backbone: of.Backbone = None,
    sets: of.Sets = None,
    as_json: of.Json = False,
) -> None:
    """Train on a labelled source."""
    from l3.cli.destinations import OutFile
    from l3.cli.inputs import dataset_at, optional_dataset_at, say_unused_columns
    from l3.engine.validate.requests import TrainRequest
    from l3.service.jobs.checks import with_local_paths

    named = {"columns": of.listed(column), "angles": of.listed(angle)}
    settings = with_local_paths(of.read_settings(sets, backbone=backbone, **named))
    request = TrainRequest(task, method, settings, with_target=bool(target), hold_out=hold_out)
    output = OutFile(out, folder, target, *of.files_named(settings), *tables_of(reading))
    of_source, of_target = for_each(reading, folder, target)
    dataset = dataset_at(folder, of_source)
    say_unused_columns(task, dataset, request.source_labels(dataset))
    beside = optional_dataset_at(target, of_target, with_labels=False)

    from l3.cli import direct

    trained = direct.train(dataset, beside, task, request.method, settings, seed, hold_out, output)
    report_checkpoint(trained, out, as_json)


@app.command()
@reads_datasets
def adapt(
    reading: ReadOptions,
    checkpoint: of.CheckpointFile,
    folder: of.Folder,
    out: of.OutFile,
    method: Annotated[str | None, Option(help="By default the checkpoint's.")] = None,
    source: Annotated[Path | None, Option(help="For adda, which adapts with it.")] = None,
    seed: Annotated[
        int | None, Option(min=0, max=of.MAX_SEED, help="By default the checkpoint's.")
    ] = None,
    check: of.Check = None,
    shares: of.Shares = None,
    noise: of.Noise = 0,
    hold_out: of.HoldOut = False,
    backbone: of.Backbone = None,
    sets: of.Sets = None,
    as_json: of.Json = False,
) -> None:
    """Adapt a checkpoint to a target. Its labels are never read."""
    from l3.cli.destinations import OutFile
    from l3.cli.inputs import dataset_at, optional_dataset_at
    from l3.core.manifest import read_manifest
    from l3.engine.validate.requests import AdaptRequest
    from l3.service.jobs.checks import with_local_paths

    manifest = read_manifest(checkpoint)
    given = of.read_settings(sets, backbone=backbone, class_shares=of.read_shares(shares))
    settings = with_local_paths(given)
    request = AdaptRequest(
        manifest, method, settings, with_source=bool(source), noise=noise, hold_out=hold_out
    )
    method = request.method
    named = [*of.files_named(settings, shares), *tables_of(reading)]
    output = OutFile(out, checkpoint, folder, source, check, *named)
    seed = manifest.seed if seed is None else seed
    # Of these datasets only the check set has labels that are read, so --labels is first its own.
    of_check, of_target, of_source = for_each(reading, check or folder, folder, source)
    of_target = (of_target if check else of_check).for_model(manifest.pixels.for_new_domain)
    dataset = dataset_at(folder, of_target, with_labels=False)
    beside = optional_dataset_at(source, of_source.for_model(manifest.pixels), with_labels=False)
    checked = optional_dataset_at(check, of_check.for_model(dataset.index.pixels))
    if checked is not None:
        request.check_set_labels(checked)

    from l3.cli import direct

    adapted = direct.adapt(
        checkpoint, dataset, beside, checked, method, settings, seed, noise, hold_out, output
    )
    say_findings(method, adapted.shift, adapted.verdict, adapted.check)
    report_checkpoint(adapted, out, as_json)


@app.command()
@reads_datasets
def evaluate(
    reading: ReadOptions,
    checkpoint: of.CheckpointFile,
    folder: of.Folder,
    standard_split: Annotated[
        bool, Option("--standard-split", help="Score the same images as `l3 run` does.")
    ] = False,
    noise: of.Noise = 0,
    weights: of.MovedWeights = None,
    out: Annotated[Path | None, Option(help="A folder for the task's tables and pictures.")] = None,
    as_json: of.Json = False,
) -> None:
    """Score a checkpoint on a labelled dataset."""
    from l3 import catalog
    from l3.cli.destinations import OutFolder
    from l3.cli.inputs import dataset_at
    from l3.core.manifest import read_manifest
    from l3.engine.validate.requests import EvaluateRequest
    from l3.report.files import files_of

    manifest = read_manifest(checkpoint)
    request, output = EvaluateRequest(manifest, noise), None
    if out:
        if not (files := files_of(catalog.find_task(manifest.task), "evaluate")):
            raise InvalidSettings(f"Evaluating `{manifest.task}` writes no files. Leave --out out.")
        output = OutFolder(out, "evaluate", [folder], [checkpoint, weights])
        output.check(files)
    (reading,) = for_each(reading, folder)
    dataset = dataset_at(folder, reading.for_model(manifest.pixels_to_score(standard_split)))
    request.labels(dataset)

    from l3.cli import direct

    document = direct.evaluate(checkpoint, dataset, standard_split, noise, weights, output)
    if as_json:
        print_json(document)
    else:
        print_scores(manifest.task, document["metrics"])
    for warning in document.get("warnings", []):
        say(warning)
    if not document["metrics"]:
        say("The dataset has too few unseen images to score.")
    elif max(row["samples"] for row in document["metrics"]) < len(dataset):
        say("Only labelled images that the checkpoint was not trained on are scored, each once.")
    if written := document.get("files"):
        say(f"Wrote {', '.join(written)} to {out}.")


@app.command()
@reads_images
def predict(
    reading: ReadOptions,
    checkpoint: of.CheckpointFile,
    paths: of.Paths,
    question: Annotated[str | None, Option(help="A question to ask of every image.")] = None,
    do: Annotated[
        list[str] | None, Option(metavar="FACTOR=VALUE", help="A factor to set. May be repeated.")
    ] = None,
    weights: of.MovedWeights = None,
    as_json: of.Json = False,
) -> None:
    """Classes, values, latents or answers for images."""
    from l3.cli.inputs import for_prediction, images_at, name_of, to_predict, unpacked
    from l3.core.manifest import read_manifest
    from l3.engine.validate.requests import PredictRequest, read_interventions

    manifest = read_manifest(checkpoint)
    PredictRequest(manifest, interventions := read_interventions(do or []), question)
    paths = unpacked(paths, manifest, reading := for_prediction(reading, manifest))
    images = [image for path in paths for image in images_at(path)]
    datasets = to_predict(manifest, paths, images, reading)

    from l3.cli import direct

    found = direct.predict(checkpoint, datasets, interventions, question, weights)
    images = [image for image in images if image in found]
    predictions = [found[image] | {"file_name": name_of(image, paths)} for image in images]
    if unknown := predictions[0].get("unknown_words"):
        say(f"These words were never seen in training, and were left out: {', '.join(unknown)}.")
    if as_json:
        skipped = [fault for dataset in datasets for fault in dataset.index.reading.skipped]
        print_json({"predictions": predictions} | ({"skipped": skipped} if skipped else {}))
    else:
        print_predictions(predictions)


@app.command()
@reads_images
def explain(
    reading: ReadOptions,
    checkpoint: of.CheckpointFile,
    paths: of.Paths,
    label: Annotated[str | None, Option(help="By default each image's predicted class.")] = None,
    attention: Annotated[
        Path | None, Option(help="A folder of maps, named as the images, to correlate with.")
    ] = None,
    out: of.OutFolder = Path("l3-explained"),
    as_json: of.Json = False,
) -> None:
    """Grad-CAM: where each image speaks for its class."""
    from l3.cli.destinations import OutFolder
    from l3.cli.inputs import (
        for_prediction,
        images_at,
        match_maps,
        name_of,
        picture_names,
        to_predict,
        unpacked,
    )
    from l3.core.manifest import read_manifest
    from l3.engine.validate.requests import check_explains

    check_explains(manifest := read_manifest(checkpoint), label)
    output = OutFolder(out, "explain", [*paths, attention], [checkpoint])
    paths = unpacked(paths, manifest, reading := for_prediction(reading, manifest))
    given = [image for path in paths for image in images_at(path)]
    (dataset,) = to_predict(manifest, paths, given, reading)
    sound = {Path(sample.file_name) for sample in dataset.samples}
    images = {name_of(image, paths): image for image in given if image in sound}
    maps = match_maps(images, attention) if attention else {}
    output.check(picture_names(images).values())

    from l3.cli import explaining

    with Bars() as bars:
        rows = explaining.explain(
            checkpoint, images, dataset.index.pixels, label, maps, output, bars
        )
    scores = ("rank_correlation", "centre_correlation") if maps else ()
    means = {name: fmean(row[name] for row in rows) for name in scores}
    if as_json:
        print_json({"predictions": rows, **means})
    else:
        print_predictions(rows)
    for name, mean in means.items():
        say(f"The mean {name} is {mean:.3f}.")


@app.command()
@reads_datasets
def weights(
    reading: ReadOptions,
    checkpoint: of.CheckpointFile,
    folder: of.Folder,
    out: of.OutFolder,
    as_json: of.Json = False,
) -> None:
    """Show which of its source's images dcdan weighted most and least."""
    from l3 import catalog
    from l3.cli.destinations import OutFolder
    from l3.cli.inputs import dataset_at
    from l3.core.manifest import read_manifest
    from l3.report.files import files_of

    manifest = read_manifest(checkpoint)
    output = OutFolder(out, "weights", [folder], [checkpoint])
    output.check(files_of(catalog.find_task(manifest.task), "train"))
    source = dataset_at(folder, for_each(reading, folder)[0].for_model(manifest.pixels))
    from l3.cli import direct

    files = [str(file) for file in direct.image_weights(checkpoint, source, output)]
    if as_json:
        print_json({"files": files})
    say(f"Wrote {' and '.join(files)}.")


@app.command()
def tasks(as_json: of.Json = False) -> None:
    """List the tasks and their methods, those of plug-ins too."""
    from l3.service.tasks import task_views

    views = task_views()
    if as_json:
        print_json({"tasks": views})
    else:
        print_table(
            ["task", "default", "methods", "description"],
            ([v.name, v.default_method, " ".join(v.methods), v.description] for v in views),
        )


for commands in (porting, datasets, operating):
    app.add_typer(commands.app)


def main() -> None:
    # Being told to stop is Ctrl-C by another name: jobs are cancelled and nothing is left behind.
    stop_as_on_ctrl_c()
    # Torch's idle threads spin 30 times as long by default, which cripples it on shared cores.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(of.spread_lists(sys.argv[1:]), prog_name="l3")
    except Exception as error:
        if os.environ.get("L3_DEBUG"):
            raise
        expected = isinstance(error, L3Error | OSError)
        say(f"Error: {describe(error)}" + ("" if expected else " (L3_DEBUG=1 shows where.)"))
        sys.exit(1)
