"""The commands that make and read data, and need no checkpoint."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from l3.cli import options as of
from l3.cli.output import Bars, print_json, print_table, printable, say, say_absent
from l3.cli.reading import for_each, reads_datasets, reads_images
from l3.core.settings import MaskSettings
from l3.data.options import ReadOptions
from l3.report.descriptions import copy_lines, description_of, fault_lines, overlap_lines

app = typer.Typer()


@app.command(rich_help_panel="Data")
@reads_datasets
def inspect(
    reading: ReadOptions,
    source: of.Folder,
    target: Annotated[Path | None, Argument(help="A second one, to find what they share.")] = None,
    as_json: of.Json = False,
) -> None:
    """Read a dataset as l3 would, and report what it understood and what it passed over."""
    from l3.cli.inputs import scanned
    from l3.data.report import overlap, report_on

    readings = zip((source, target), for_each(reading, source, target), strict=True)
    found = {str(path): scanned(path, own) for path, own in readings if path}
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
    folder: of.Folder,
    out: of.OutFolder,
    preset: Annotated[str | None, Option(help="auto, fast, distilled, reference or own.")] = None,
    segmenter: Annotated[str | None, Option(help="Such as sam2.1-tiny or sam-vit-b.")] = None,
    weights: Annotated[str | None, Option(help="A path to the segmenter's weights.")] = None,
    max_masks: Annotated[int | None, Option(help="For each image. By default 100.")] = None,
    sample: Annotated[int | None, Option(min=1, help="Only this many images, to preview.")] = None,
    sets: of.Sets = None,
    as_json: of.Json = False,
) -> None:
    """Write a folder's masks to masks.jsonl, with a preview picture."""
    from l3.cli.destinations import OutFolder
    from l3.cli.inputs import dataset_at
    from l3.service.jobs.checks import with_local_paths

    given = of.read_settings(
        sets, preset=preset, segmenter=segmenter, segmenter_weights=weights, max_masks=max_masks
    )
    settings = MaskSettings.parse({"max_masks": 100, **with_local_paths(given)})
    output = OutFolder(out, "masks", [folder], of.files_named(given))
    names = {"masks": "masks.jsonl", "preview": "preview.png"}
    output.check(names.values())
    dataset = dataset_at(folder, reading, with_labels=False)
    from l3.cli import direct

    report = direct.masks(dataset, settings, output, sample)
    files = {key: str(output.path_of(name)) for key, name in names.items()}
    if as_json:
        print_json(report.model_dump(mode="json") | files)
    if audit := report.segmenter.audit:
        say(f"A student agreed {audit.agreement:.2f} with SAM, and needs {audit.required}.")
    say(
        f"Wrote {' and '.join(files.values())}: {report.images} images, {report.computed} of them "
        f"newly segmented, with the preset {report.segmenter.preset!r}."
    )


@app.command(rich_help_panel="Data")
def scenes(
    kind: Annotated[str, Argument(help="What to render: arm, sunlight, pointlight or counting.")],
    out: Annotated[Path, Option(help="A new or empty folder.")],
    look: Annotated[
        str | None, Option(help="toy, real or (arm) realistic; for lights, original or metal.")
    ] = None,
    count: Annotated[int, Option(min=1)] = 1000,
    seed: of.Seed = 0,
    as_json: of.Json = False,
) -> None:
    """Render a labelled dataset."""
    from l3.cli.destinations import new_dataset
    from l3.scenes import write_scenes

    with new_dataset(out) as folder, Bars() as bars:
        look = write_scenes(kind, look, count, seed, folder, bars)
    if as_json:
        print_json({"out": str(out), "kind": kind, "look": look, "count": count, "seed": seed})
    say(f"Wrote {count} scenes to {out}.")


@app.command(rich_help_panel="Data")
def mpi3d(
    file: Annotated[Path, Argument(help="One of MPI3D's .npz files.")],
    out: Annotated[Path, Option(help="A new or empty folder.")],
    count: Annotated[int, Option(help="Images to draw.")] = 10_000,
    seed: of.Seed = 0,
    as_json: of.Json = False,
) -> None:
    """Draw a labelled dataset from MPI3D. The same rows are held out in every look."""
    from l3.cli.destinations import new_dataset
    from l3.cli.inputs import check_exists
    from l3.data.formats.mpi3d import write_sample

    check_exists(file)
    with new_dataset(out) as folder, Bars() as bars:
        write_sample(file, count, seed, folder, bars)
    if as_json:
        print_json({"out": str(out), "count": count, "seed": seed})
    say(f"Wrote {count} images to {out}.")


@app.command(rich_help_panel="Data")
def score(
    latents: Annotated[Path, Option(help="A CSV with a row of latents for each sample.")],
    factors: Annotated[Path, Option(help="A CSV with the same samples' true factors.")],
    seed: of.Seed = 0,
    as_json: of.Json = False,
) -> None:
    """MIG, DCI and FactorVAE score of anyone's latents."""
    from l3.metrics.tables import score_tables

    scores, samples = score_tables(latents, factors, seed)
    row = {"method": "external", "domain": "source", "seed": seed, "samples": samples}
    if as_json:
        print_json({"metrics": [row | {"name": n, "value": v} for n, v in scores.items()]})
    else:
        print_table([*scores, "rows"], [[*(f"{v:.3f}" for v in scores.values()), str(samples)]])
