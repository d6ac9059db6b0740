"""Options that several commands take, and how their values are read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from l3.core.settings import MAX_NOISE, parse_pairs
from l3.errors import InvalidSettings

MAX_SEED = 2**32 - 1

MovedWeights = Annotated[
    Path | None, Option(help="Where the checkpoint's own segmenter weights lie now.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON document on standard output.")]
Task = Annotated[str, Option(help="What the labels mean. `l3 tasks` lists the tasks.")]
Methods = Annotated[
    list[str] | None,
    Option("--method", help="Such as l3 or auto. Repeat it, or list several."),
]
Seed = Annotated[int, Option(min=0, max=MAX_SEED)]
Seeds = Annotated[
    list[int] | None, Option("--seed", min=0, max=MAX_SEED, help="Repeat it, or list several.")
]
Noise = Annotated[
    int, Option(min=0, max=MAX_NOISE, help="A step of diffusion noise, if the task takes it.")
]
HoldOut = Annotated[
    bool, Option("--hold-out", help="Leave a fifth of the target unseen, to score it.")
]
Backbone = Annotated[str | None, Option(help="A pretrained model on the Hugging Face hub.")]
Check = Annotated[
    Path | None, Option(help="A few labelled target images: left out, and scored before and after.")
]
Columns = Annotated[
    list[str] | None, Option("--column", help="A column of numbers to learn. By default all.")
]
Angles = Annotated[
    list[str] | None,
    Option("--angle", metavar="NAME[=UNIT]", help="A column of numbers that wraps."),
]
Shares = Annotated[
    str | None,
    Option("--class-shares", help="In the target: even, a CSV or JSON file, or cat=0.8,dog=0.2."),
]
Devices = Annotated[str | None, Option(help="Such as 0,1 or cpu. By default every GPU.")]
Sets = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting. May be repeated.")
]
CheckpointFile = Annotated[Path, Argument(metavar="CHECKPOINT", help="A .safetensors file.")]
Folder = Annotated[
    Path, Argument(metavar="DIR", help="A folder of images, an archive, Parquet or arrays.")
]
Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Images, or folders of them.")]
OutFile = Annotated[Path, Option(help="The checkpoint to write.")]
OutFolder = Annotated[Path, Option(help="The folder to write to.")]

_LISTS = ("--method", "--seed", "--set", "--noise", "--column", "--angle")


def spread_lists(arguments: list[str]) -> list[str]:
    """`--method a b` as `--method a --method b`, for commands that take no other arguments."""
    if arguments[:1] not in (["run"], ["demo"]):
        return arguments
    spread: list[str] = []
    option = None
    for argument in arguments:
        if argument.startswith("-"):
            option = argument.partition("=")[0]
        elif option in _LISTS and spread[-1] != option:
            spread.append(option)
        spread.append(argument)
    return spread


def read_settings(pairs: list[str] | None, **named: object) -> dict[str, Any]:
    """`--set` pairs, with the options that are short for a setting."""
    given = {name: value for name, value in named.items() if value is not None}
    return parse_pairs(pairs or [], given)


def listed(given: list[str] | None) -> str | None:
    return ",".join(given) if given else None


def read_shares(given: str | None) -> Any:
    from l3.catalog import imported

    if given is None or given == "even":
        return given
    if "=" not in given or Path(given[:200]).is_file():
        return imported.read_shares(Path(given))
    pairs = [pair.rpartition("=")[::2] for pair in given.split(",")]
    if len(dict(pairs)) < len(pairs) or not all(name for name, _ in pairs):
        raise InvalidSettings(f"--class-shares takes each NAME=SHARE once, unlike {given!r}.")
    return {name: share.strip(" %") for name, share in pairs}


def files_named(settings: Mapping[str, Any], shares: str | None = None) -> list[Path]:
    """The inputs that settings and `--class-shares` may name, such as a segmenter's weights."""
    return [Path(value) for value in (*settings.values(), shares) if isinstance(value, str)]


def check_out(out: Path, *inputs: Path | None, file: bool = False) -> None:
    """Refuse now an `--out` that cannot be written, or that holds what must not be replaced."""
    from l3.cli import destinations

    if file:
        destinations.OutFile(out, *inputs)
    else:
        destinations.OutFolder(out, "", inputs)
