"""The options that say how to read a dataset. Every command that reads one takes them."""

import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from l3.data.options import FOLDERS, NO_LABELS, ReadOptions

Command = Callable[..., None]
_OF_IMAGES: dict[str, tuple[Any, str]] = {
    "skip_bad": (bool, ""),
    "pixel_range": (str | None, "BLACK,WHITE"),
    "pages": (str | None, "N[,N,N]"),
}
_OF_LABELS: dict[str, tuple[Any, str]] = {
    "labels": (list[str] | None, "FILE"),
    "label_column": (list[str] | None, "NAME"),
    "image_column": (str | None, "NAME"),
    "header": (str | None, "NAME,NAME,…"),
    "class_level": (int | None, "N"),
}


def reads_images(command: Command, options: dict[str, tuple[Any, str]] = _OF_IMAGES) -> Command:
    """Add the options for reading images to a command, which gets them as `reading`."""

    @functools.wraps(command)
    def gathering(**given: Any) -> None:
        command(reading=ReadOptions.parse(**{name: given.pop(name) for name in options}), **given)

    own = inspect.signature(command).parameters.values()
    parameters = [parameter for parameter in own if parameter.name != "reading"]
    for name, (kind, metavar) in options.items():
        option = Option(
            f"--{name.replace('_', '-')}",
            metavar=metavar or None,
            help=ReadOptions.model_fields[name].description,
            rich_help_panel="Reading datasets",
        )
        default, keyword = False if kind is bool else None, inspect.Parameter.KEYWORD_ONLY
        annotation: Any = Annotated[kind, option]
        parameters.append(inspect.Parameter(name, keyword, default=default, annotation=annotation))
    gathering.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathering


def reads_datasets(command: Command) -> Command:
    """Add the options for reading both images and labels to a command."""
    return reads_images(command, _OF_LABELS | _OF_IMAGES)


def for_each(reading: ReadOptions, *datasets: Path | None) -> list[ReadOptions]:
    """Return the reading options for each of a command's datasets.

    A table in `--labels` belongs to the dataset that contains it, or else to the first dataset.
    """
    labels: list[list[str]] = [[] for _ in datasets]
    for given in reading.labels:
        owner, name = _owner_of(given, datasets)
        labels[owner].append(name)
    return [reading.model_copy(update={"labels": own}) for own in labels]


def for_one(reading: ReadOptions, dataset: Path, labels: Sequence[str]) -> ReadOptions:
    """Return the options for one dataset, with `labels` in place of `--labels`."""
    return for_each(reading.model_copy(update={"labels": list(labels)}), dataset)[0]


def tables_of(reading: ReadOptions) -> list[Path]:
    return list(map(Path, reading.labels))


def _owner_of(given: str, datasets: Sequence[Path | None]) -> tuple[int, str]:
    """Return the index of a table's dataset, and the table's path, relative if it is inside."""
    if given in (FOLDERS, NO_LABELS) or not Path(given).is_file():
        return 0, given
    path = Path(given).parent.resolve() / Path(given).name
    for place, dataset in enumerate(datasets):
        if dataset and path.is_relative_to(dataset.resolve()):
            return place, path.relative_to(dataset.resolve()).as_posix()
    return 0, str(path)
