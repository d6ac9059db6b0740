"""A user's file of weights, read without running anything in it."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from l3.errors import InvalidCheckpoint

Weights = dict[str, Tensor]
HOLDERS = ("state_dict", "model_state_dict", "model_state", "model", "net")
"""Where training scripts keep the weights, beside their optimiser's state."""


def read_weights(path: Path) -> Weights:
    """Only a file named .safetensors is read as one, and it is never read as anything else."""
    if path.is_dir():
        path = path / "model.safetensors"
    if not path.is_file():
        raise InvalidCheckpoint(f"There are no weights at {path}.")
    if path.suffix.lower() == ".safetensors":
        try:
            return load_file(path)
        except SafetensorError as error:
            raise InvalidCheckpoint(f"The weights are not a safetensors file: {error}.") from None
    try:
        saved: Any = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError):
        raise InvalidCheckpoint(
            f"{path.name} is damaged, or holds Python objects that could run code if they were "
            "read. Save only the weights: torch.save(model.state_dict(), FILE)."
        ) from None
    while isinstance(saved, Mapping) and (
        holder := next((k for k in HOLDERS if isinstance(saved.get(k), Mapping)), None)
    ):
        saved = saved[holder]
    if not isinstance(saved, Mapping) or not any(isinstance(v, Tensor) for v in saved.values()):
        raise InvalidCheckpoint(f"{path.name} holds no state dict. Save model.state_dict().")
    return {str(name): value for name, value in saved.items() if isinstance(value, Tensor)}


def unwrapped(weights: Weights, expected: Mapping[str, Tensor]) -> Weights:
    """Without the prefix that DataParallel, torch.compile or Lightning gave to every name."""
    while not weights.keys() & expected.keys():
        prefixes = {name.partition(".")[0] for name in weights}
        if len(prefixes) != 1 or not all("." in name for name in weights):
            break
        weights = {name.partition(".")[2]: tensor for name, tensor in weights.items()}
    return weights


def first_mismatch(weights: Weights, expected: Mapping[str, Tensor]) -> str | None:
    for name, tensor in expected.items():
        if name not in weights and not name.endswith("num_batches_tracked"):
            return f"they lack {name!r}"
        if name in weights and weights[name].shape != tensor.shape:
            shapes = list(weights[name].shape), list(tensor.shape)
            return "{!r} has the shape {} in the file, and {} in the model".format(name, *shapes)
    return next((f"the model has no {name!r}" for name in weights if name not in expected), None)
