"""This finds a model's files from a file, a folder or a hub name. It imports no torch."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from l3.core import hub
from l3.errors import InvalidCheckpoint, InvalidSettings

WEIGHT_FILES = (hub.WEIGHTS, "pytorch_model.bin", f"{hub.WEIGHTS}.index.json")
SETTINGS_FILES = (hub.CONFIG, *hub.PROCESSORS)
_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".tar", ".pkl")


def hub_name(given: Path | str) -> str | None:
    """Return the hub's OWNER/NAME, or None if it looks like a local path, even a mistyped one."""
    name = re.sub(r"^(transformers|hf[-_]hub|hf):", "", Path(given).as_posix())
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or name.lower().endswith(_SUFFIXES):
        return None
    return None if Path(Path(given).parts[0]).exists() else name


def weight_files(given: Path, from_hub: bool) -> list[Path]:
    """Return the file that holds the weights, or their shards."""
    if name := hub_name(given) if from_hub else None:
        hub.fetch(name, hub.CONFIG)
        file = hub.fetch_any(name, WEIGHT_FILES, None)
    elif given.is_dir():
        found = (given / file for file in WEIGHT_FILES if (given / file).is_file())
        file = next(found, given / hub.WEIGHTS)
    else:
        file = given
    if not file.is_file():
        raise InvalidCheckpoint(f"There are no weights at {file}.")
    if not file.name.endswith(".index.json"):
        return [file]
    shards = sorted({Path(shard).name for shard in json_in(file).get("weight_map", {}).values()})
    files = [hub.fetch(name, shard) if name else file.with_name(shard) for shard in shards]
    if not (files and all(shard.is_file() for shard in files)):
        raise InvalidCheckpoint(f"Some of the shards that {file} lists are missing.")
    return files


def config_beside(weights: Path) -> str | None:
    """Return the hub model or the folder whose config.json describes these weights."""
    if name := hub_name(weights):
        return name
    folder = weights if weights.is_dir() else weights.parent
    with suppress(InvalidSettings):  # A training script's own settings may have that name too.
        if {"model_type", "pretrained_cfg"} & json_in(folder / hub.CONFIG).keys():
            return str(folder.absolute())
    return None


def files_read(given: Path) -> list[Path]:
    """Return every local file that importing these weights, or this architecture, may read."""
    if not given.is_dir():
        return [given, *(given.parent / file for file in SETTINGS_FILES)]
    shards = given.glob("model-*-of-*.safetensors")
    return [*(given / file for file in WEIGHT_FILES + SETTINGS_FILES), *shards]


def json_in(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError):
        raise InvalidSettings(f"{file} is missing, or is not a model's JSON settings.") from None
