"""The commands that bring a model in, and send one out."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from l3.cli import options as of
from l3.cli.output import print_json, report_checkpoint, say
from l3.errors import InvalidSettings

app = typer.Typer()


class Format(StrEnum):
    ONNX = "onnx"
    BUNDLE = "bundle"


@app.command("import")
def import_(
    weights: Annotated[
        Path, Argument(help="A file from torch.save or safetensors, a folder, or a hub model.")
    ],
    out: of.OutFile,
    arch: Annotated[
        str | None,
        Option(help="torchvision/NAME, timm/NAME, a hub model, or a folder with config.json."),
    ] = None,
    classes: Annotated[
        Path | None, Option(help="Their names, as text, CSV or JSON. By default the weights' own.")
    ] = None,
    class_order: Annotated[
        str | None, Option(help="Whether numbered classes follow the outputs, or the folders.")
    ] = None,
    ema: Annotated[
        bool | None, Option(help="Whether to take a file's EMA weights. By default it does.")
    ] = None,
    activation: Annotated[
        str | None, Option(help="That of a head with hidden layers, such as gelu. By default relu.")
    ] = None,
    size: Annotated[str | None, Option(help="The input: N, or HEIGHT,WIDTH.")] = None,
    resize: Annotated[str | None, Option(help="The shorter side, before the centre crop.")] = None,
    crop: Annotated[bool | None, Option(help="Whether the centre is cut out.")] = None,
    mean: Annotated[str | None, Option(help="R,G,B, for values from 0 to 1.")] = None,
    std: Annotated[str | None, Option(help="R,G,B.")] = None,
    interpolation: Annotated[str | None, Option(help="bilinear or bicubic.")] = None,
    as_json: of.Json = False,
) -> None:
    """Make a checkpoint of your own classifier. Preprocessing is by default its architecture's."""
    import l3
    from l3.catalog import imported
    from l3.cli.destinations import OutFile
    from l3.cli.inputs import check_exists

    if not imported.hub_name(weights):
        check_exists(weights)
    names = imported.read_classes(classes) if classes else None
    choices = imported.Choices.parse(
        {"ema": ema, "activation": activation, "class_order": class_order}
    )
    changes = of.read_settings(
        None, size=size, resize=resize, crop=crop, mean=mean, std=std, interpolation=interpolation
    )
    imported.Preprocessing.parse(changes)
    output = OutFile(
        out, classes, *imported.files_read(weights), *imported.files_read(Path(arch or weights))
    )

    checkpoint = l3.import_weights(weights, arch, names, changes, **choices.model_dump())
    with output.writing() as path:
        checkpoint.save(path)
    report_checkpoint(checkpoint.manifest, out, as_json)


@app.command()
def export(
    checkpoint: of.CheckpointFile,
    out: Annotated[Path, Option(help="The file to write: .onnx, or .safetensors for a bundle.")],
    format: Annotated[Format | None, Option(help="By default, as --out ends.")] = None,
    weights: of.MovedWeights = None,
    as_json: of.Json = False,
) -> None:
    """Write ONNX with the preprocessing in it, or a bundle for a machine with no network."""
    from l3.core.manifest import read_manifest
    from l3.engine.validate.requests import check_portable

    manifest, is_onnx = read_manifest(checkpoint), out.suffix.lower() == ".onnx"
    if is_onnx and format is Format.BUNDLE:
        raise InvalidSettings(f"A bundle is a .safetensors file, and --out is {out.name}.")
    format = format or (Format.ONNX if is_onnx else Format.BUNDLE)
    if format is Format.ONNX:
        check_portable(manifest)
    of.check_out(out, checkpoint, weights, file=True)

    from l3.cli import direct

    direct.export(checkpoint, weights, out, as_onnx=format is Format.ONNX)
    if as_json:
        print_json({"out": str(out), "format": format})
    say(f"Wrote {out}, as {'ONNX' if format is Format.ONNX else 'a bundle'}.")
