"""The commands that make and inspect data, and need no checkpoint."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from l3.cli import options
from l3.cli.output import ProgressBars, print_json, print_table, printable, say, say_absent
from l3.cli.reading import for_each, reads_datasets, reads_images
from l3.core.settings import MaskSettings
from l3.data.options import ReadOptions
from l3.report.descriptions import copy_lines, description_of, fault_lines, overlap_lines

app = typer.Typer()


@app.command(rich_help_panel="Data")
@reads_datasets
def inspect(
    reading: ReadOptions,
    source: options.Folder,
    target: Annotated[
        Path | None, Argument(help="A second dataset, to find what the two share.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Report what l3 finds in a dataset, and which files and columns it ignores."""
    from l3.cli.inputs import scan_dataset
    from l3.data.report import overlap, report_on

    readings = zip((source, target), for_each(reading, source, target), strict=True)
    found = {str(path): scan_dataset(path, own) for path, own in readings if path}
    for name, dataset in found.items():
        say_absent(name, dataset.index.absent_questions)
    reports = {name: report_on(dataset) for name, dataset in found.items()}
    shared = overlap(found[str(source)], found[str(target)]) if target else None
    if as_json:
        return print_json({"datasets": reports, "overlap": shared})
    for name, report in reports.items():
        print(printable(description_of(name, report)))
        if questions := found[name].questions:
            print(f"  Questions with answers: {len(questions):,}.")
        for line in fault_lines(report):
            print(printable(f"  {line}"))
        if report.classes:
            print_table(["class", "images"], ([k, str(n)] for k, n in report.classes.items()))
        for line in copy_lines(report):
            print(printable(line))
        print()
    for line in overlap_lines(shared) or ["They share no image."] if shared else ():
        print(printable(line))


@app.command(rich_help_panel="Data")
@reads_images
def masks(
    reading: ReadOptions,
    folder: options.Folder,
    out: options.OutFolder,
    preset: Annotated[
        str | None, Option(help="How to compute masks: auto, fast, distilled, reference or own.")
    ] = None,
    segmenter: Annotated[
        str | None, Option(help="The segmentation model, such as sam2.1-tiny or sam-vit-b.")
    ] = None,
    weights: Annotated[str | None, Option(help="A path to the segmenter's weights.")] = None,
    max_masks: Annotated[
        int | None, Option(help="The most masks to keep for an image. The default is 100.")
    ] = None,
    sample: Annotated[
        int | None, Option(min=1, help="Segment only this many images, as a preview.")
    ] = None,
    sets: options.Sets = None,
    as_json: options.Json = False,
) -> None:
    """Segment a dataset's images, and write masks.jsonl and a preview picture."""
    from l3.cli.destinations import OutFolder
    from l3.cli.inputs import read_dataset
    from l3.service.jobs.checks import with_local_paths

    given = options.read_settings(
        sets, preset=preset, segmenter=segmenter, segmenter_weights=weights, max_masks=max_masks
    )
    settings = MaskSettings.parse({"max_masks": 100, **with_local_paths(given)})
    output = OutFolder(out, "masks", [folder], options.files_named(given))
    names = {"masks": "masks.jsonl", "preview": "preview.png"}
    output.check(names.values())
    dataset = read_dataset(folder, reading, with_labels=False)
    from l3.cli import direct

    report = direct.masks(dataset, settings, output, sample)
    files = {key: str(output.path_of(name)) for key, name in names.items()}
    if as_json:
        print_json(report.model_dump(mode="json") | files)
    if audit := report.segmenter.audit:
        say(
            f"The distilled segmenter's agreement with SAM is {audit.agreement:.2f}. "
            f"It is used only if that is at least {audit.required}."
        )
    say(
        f"Wrote {' and '.join(files.values())}: {report.images} images, {report.computed} of them "
        f"newly segmented, with the preset {report.segmenter.preset!r}."
    )


@app.command(rich_help_panel="Data")
def scenes(
    kind: Annotated[str, Argument(help="What to render: arm, sunlight, pointlight or counting.")],
    out: Annotated[Path, Option(help="A new or empty folder to write the dataset to.")],
    look: Annotated[
        str | None,
        Option(
            help="The visual domain. For arm: toy, realistic or real. For counting: toy or real. "
            "For sunlight and pointlight: original or metal. The default is the first."
        ),
    ] = None,
    count: Annotated[int, Option(min=1, help="How many scenes to render.")] = 1000,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Render a labelled dataset."""
    from l3.cli.destinations import new_dataset
    from l3.scenes import write_scenes

    with new_dataset(out) as folder, ProgressBars() as bars:
        look = write_scenes(kind, look, count, seed, folder, bars)
    if as_json:
        print_json({"out": str(out), "kind": kind, "look": look, "count": count, "seed": seed})
    say(f"Wrote {count} scenes to {out}.")


@app.command(rich_help_panel="Data")
def mpi3d(
    file: Annotated[Path, Argument(help="One of MPI3D's .npz files.")],
    out: Annotated[Path, Option(help="A new or empty folder to write the dataset to.")],
    count: Annotated[int, Option(help="How many images to sample.")] = 10_000,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Sample a labelled dataset from MPI3D. Every MPI3D domain holds out the same rows."""
    from l3.cli.destinations import new_dataset
    from l3.cli.inputs import check_exists
    from l3.data.formats.mpi3d import write_sample

    check_exists(file)
    with new_dataset(out) as folder, ProgressBars() as bars:
        write_sample(file, count, seed, folder, bars)
    if as_json:
        print_json({"out": str(out), "count": count, "seed": seed})
    say(f"Wrote {count} images to {out}.")


@app.command(rich_help_panel="Data")
def score(
    latents: Annotated[Path, Option(help="A CSV with a row of latents for each sample.")],
    factors: Annotated[Path, Option(help="A CSV with the same samples' true factors.")],
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Compute the MIG, DCI and FactorVAE scores for latents from any model."""
    from l3.metrics.tables import score_tables

    scores, samples = score_tables(latents, factors, seed)
    row = {"method": "external", "domain": "source", "seed": seed, "samples": samples}
    if as_json:
        print_json({"metrics": [row | {"name": n, "value": v} for n, v in scores.items()]})
    else:
        print_table([*scores, "rows"], [[*(f"{v:.3f}" for v in scores.values()), str(samples)]])
