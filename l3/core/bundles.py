"""Pretrained models that are stored inside a checkpoint. This module does not import torch.

Each model is a folder of files, named after a hash of their content. The manifest records that name
instead of a hub revision or a path, so bundled weights can never be mistaken for the hub's.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from huggingface_hub import constants
from numpy.typing import NDArray
from safetensors import safe_open

from l3.core.atomic import write_atomically
from l3.errors import InvalidCheckpoint

Files = Mapping[str, NDArray[np.uint8]]
FILE_NAMES = ("config.json", "preprocessor_config.json", "model.safetensors", "model.pth")


def is_bundled(name: str) -> bool:
    return bool(re.fullmatch(r"bundled-[0-9a-f]{64}", name))


def folder_of(name: str) -> Path:
    return Path(constants.HF_ASSETS_CACHE) / "l3" / name


def pack(weights: Path) -> tuple[str, Files]:
    """Read weights and the configs beside them. Return their name, and the files as NAME/FILE."""
    paths = {file: weights.with_name(file) for file in FILE_NAMES[:2]}
    paths["model.safetensors" if weights.suffix == ".safetensors" else "model.pth"] = weights
    files = {file: np.fromfile(path, np.uint8) for file, path in paths.items() if path.is_file()}
    name = _name_of(files)
    return name, {f"{name}/{file}": content for file, content in files.items()}


def names_in(checkpoint: Path) -> set[str]:
    """Return the names of the models in an uploaded checkpoint, refusing pickled (.pth) ones."""
    with safe_open(checkpoint, framework="numpy") as file:
        names = file.keys()
    paths = [name.removeprefix("bundled.") for name in names if name.startswith("bundled.")]
    if any(path.endswith(".pth") for path in paths):
        raise InvalidCheckpoint(
            "The bundle holds a .pth file, and the server reads only safetensors."
        )
    return {path.partition("/")[0] for path in paths}


def unpack(bundled: Files) -> None:
    """Verify bundled models and write them to the cache, since their libraries load from disk."""
    folders: dict[str, dict[str, NDArray[np.uint8]]] = defaultdict(dict)
    for path, content in bundled.items():
        name, _, file = path.partition("/")
        folders[name][file] = content
    for name, files in folders.items():
        if not files.keys() <= set(FILE_NAMES) or name != _name_of(files):
            raise InvalidCheckpoint("The bundle's pretrained weights are damaged. Export it again.")
        for file, content in files.items():
            if not (folder_of(name) / file).exists():
                write_atomically(folder_of(name) / file, content.data)


def _name_of(files: Files) -> str:
    digest = hashlib.sha256()
    for file in sorted(files):
        digest.update(f"{file} {files[file].nbytes} ".encode())
        digest.update(files[file].data)
    return f"bundled-{digest.hexdigest()}"
