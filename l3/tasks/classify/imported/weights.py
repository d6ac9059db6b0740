"""This reads a user's file of weights, and whatever else the training script saved in it."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from torch import Tensor

from l3.errors import InvalidCheckpoint, InvalidSettings
from l3.tasks.classify.imported.class_order import CLASS_LISTS, in_index_order
from l3.tasks.classify.imported.pickles import plain, read_pickle

Weights = dict[str, Tensor]
HOLDERS = ("state_dict", "model_state_dict", "model_state", "model", "net")
"""Training scripts keep the weights under these keys, beside their optimiser's state."""
SETTINGS = ("hyper_parameters", "hparams", "datamodule_hyper_parameters", "args", "meta", "config")
"""Training scripts keep their settings under these keys."""

_EMA = re.compile(r"(?<![A-Za-z])ema(?![a-z])|(?<![A-Z])(Ema|EMA)(?![a-z])")
_BATCH_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")
_CLASS, _INDEX = "(class(es)?|label|category)_?(name)?s?", "(idx|index|indices|ids?|int)"
_CLASS_KEY = re.compile(
    rf"{_CLASS}_?(to|2)_?{_INDEX}|{_INDEX}_?(to|2)_?{_CLASS}"
    r"|(class|label)_?(map|mapping|dict|indices|names)"
)
_DEEPEST = 4
_WRAPPER = re.compile(r"(?<![^.])(_orig_mod|module)\.")
_ONLY_FOR_TRAINING = re.compile(
    r"(^|[._])(loss(es)?|criteri(on|a)|metrics?|acc|accuracy|(class|pos)_weights?)([._]|$)"
    r"|(^|\.)(n_averaged|num_updates|initted|step)$"
)


@dataclass(frozen=True)
class SavedWeights:
    weights: Weights
    averaged: Weights
    """This is the exponential moving average (EMA) of the weights, if the file has one."""
    facts: dict[str, Any]
    """These are the values beside the weights, and the settings of the training script."""
    unread_ema: str | None = None
    """This is the key of an average whose tensors could not be matched to the weights."""

    def chosen(self, ema: bool | None) -> Weights:
        """Return the weights to import. As in timm, the default is the averaged ones."""
        if ema and not self.averaged:
            raise InvalidSettings("The file holds no EMA weights. Leave `ema` out.")
        if ema is False and not self.weights:
            raise InvalidSettings("The file holds only EMA weights. Leave `ema` out.")
        return self.averaged if self.averaged and ema is not False else self.weights

    def classes(self) -> list[str] | None:
        """Return the names that the file gives its outputs, in their order."""
        usual = [self.facts.get(key) for key in CLASS_LISTS]
        others = [plain(v) for k, v in _entries(self.facts) if _CLASS_KEY.fullmatch(k.lower())]
        for value in usual + others:
            if isinstance(value, Mapping):
                value = {plain(name): plain(entry) for name, entry in value.items()}
            elif isinstance(value, list | tuple):
                value = [plain(name) for name in value]
            if names := in_index_order(value):
                return names
        return None


def read_weights(files: list[Path]) -> SavedWeights:
    """Read one file, or the shards of one model. A .safetensors file is never unpickled."""
    saved: dict[Any, Any] = {}
    for file in files:
        part = _safetensors(file) if file.suffix.lower() == ".safetensors" else read_pickle(file)
        saved |= part if isinstance(part, Mapping) else {}
    levels: list[Mapping[Any, Any]] = [saved]
    while (inner := _holder(levels[-1])) and not any(inner is level for level in levels):
        levels.append(inner)
    weights, averaged = _split(_tensors(levels[-1]))
    unread = None
    for key, value in _entries(saved):
        if _EMA.search(key) and not averaged:
            found = _tensors(_holder(value) or value)
            lists = _tensor_lists(value)
            averaged = _split(found)[1] or found or _named(lists, weights)
            unread = None if averaged else unread or (key if lists else None)
    averaged = _with_buffers(averaged, weights)
    # Lightning's WeightAveraging saves the average as the state dict, and the model beside it.
    if "averaging_state" in saved and (current := _tensors(saved.get("current_model_state"))):
        weights, averaged = current, weights
    if not (weights or averaged):
        held = [repr(k) for k, v in levels[-1].items() if _tensors(v) and str(k)[:1] != "_"]
        if held[1:]:
            raise InvalidCheckpoint(
                f"{files[0].name} holds several state dicts: {', '.join(held[:5])}. Save the "
                "classifier's alone."
            )
        raise InvalidCheckpoint(f"{files[0].name} holds no state dict. Save model.state_dict().")
    settings = [level[k] for level in levels for k in SETTINGS if isinstance(level.get(k), Mapping)]
    facts = {
        str(key).lower(): plain(value)
        for level in reversed(levels + settings)
        for key, value in level.items()
        if not (value is None or _tensors(value))
    }
    return SavedWeights(weights, averaged, facts, unread)


def unwrapped(weights: Weights, expected: Mapping[str, str], classes: int) -> Weights:
    """Return the weights under the network's own names, without those that only served training.

    `expected` maps each name that a file may use to the network's. DataParallel, torch.compile and
    Lightning put prefixes before them.
    """
    weights = {k if k in expected else _WRAPPER.sub("", k): v for k, v in weights.items()}
    prefixes = Counter(
        name[:at]
        for name in weights
        for at in (0, *(dot.end() for dot in re.finditer(r"\.", name)))
        if name[at:] in expected
    )
    prefix, taken = max(prefixes, key=prefixes.__getitem__, default=""), {}
    for name, tensor in weights.items():
        own = name.removeprefix(prefix)
        weighs_classes = tensor.shape == (classes,) and re.fullmatch(r"(\w+\.)?\w*weights?", own)
        if name.startswith(prefix) and own in expected:
            own = expected[own]
        elif weighs_classes or _ONLY_FOR_TRAINING.search(own):
            continue
        # Two layers of one name, inside the prefix and outside, must not be taken for one.
        taken[f"{prefix}{own}" if own in taken else own] = tensor
    return taken


def first_mismatch(weights: Weights, expected: Mapping[str, Tensor]) -> str | None:
    for name, tensor in expected.items():
        if name not in weights and not name.endswith("num_batches_tracked"):
            return f"they lack {name!r}"
        if name in weights and weights[name].shape != tensor.shape:
            shapes = list(weights[name].shape), list(tensor.shape)
            return "{!r} has the shape {} in the file, and {} in the model".format(name, *shapes)
    return next((f"the model has no {name!r}" for name in weights if name not in expected), None)


def _safetensors(path: Path) -> dict[str, Any]:
    """Return the file's tensors, and any list of classes that its metadata holds as JSON."""
    try:
        with safe_open(path, framework="pt") as file:
            names, metadata = file.keys(), file.metadata() or {}
            saved: dict[str, Any] = {name: file.get_tensor(name) for name in names}
    except SafetensorError as error:
        raise InvalidCheckpoint(f"The weights are not a safetensors file: {error}.") from None
    for key in metadata.keys() & set(CLASS_LISTS):
        with suppress(ValueError, RecursionError):
            saved[key] = json.loads(metadata[key])
    return saved


def _tensors(value: Any) -> Weights:
    """Return a mapping's tensors by name, if they could be a network's."""
    items = value.items() if isinstance(value, Mapping) else ()
    found = {str(name): tensor for name, tensor in items if isinstance(tensor, Tensor)}
    return found if any(tensor.ndim > 1 for tensor in found.values()) else {}


def _holder(level: Any) -> Mapping[Any, Any] | None:
    """Return the mapping that holds the weights: a usual key's value, or the only state dict."""
    if not isinstance(level, Mapping):
        return None
    usual = [level[key] for key in HOLDERS if isinstance(level.get(key), Mapping)]
    if found := [v for v in usual if _tensors(v) or any(map(_tensors, v.values()))]:
        return found[0]
    # A pickled module has `_parameters`, which are only those of its own.
    named = {k: v for k, v in level.items() if not (_EMA.search(str(k)) or str(k).startswith("_"))}
    others = [value for value in named.values() if _tensors(value)]
    return others[0] if len(others) == 1 and not _tensors(level) else None


def _split(state: Weights) -> tuple[Weights, Weights]:
    """Separate the weights from their average, which a Lightning module may hold side by side."""
    averaged = _tensors({k: v for k, v in state.items() if _EMA.search(k)})
    weights = {k: v for k, v in state.items() if k not in averaged}
    online = {k: averaged.pop(k) for k in list(averaged) if ".online_model." in f".{k}"}
    return _tensors(weights) or online, averaged


def _entries(saved: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the keys and values of a mapping and of those within it, the outermost first."""
    level = [saved]
    for _ in range(_DEEPEST):
        entries = [(str(key), value) for mapping in level for key, value in mapping.items()]
        yield from entries
        level = [*{id(v): v for _, v in entries if isinstance(v, Mapping)}.values()]


def _tensor_lists(value: Any) -> list[list[Tensor]]:
    """torch_ema and diffusers keep an average as a list of parameters, with no names."""
    values = value.values() if isinstance(value, Mapping) else [value]
    lists = [list(v) for v in values if isinstance(v, list | tuple) and v]
    return [tensors for tensors in lists if all(isinstance(t, Tensor) for t in tensors)]


def _named(lists: list[list[Tensor]], weights: Weights) -> Weights:
    """Return the first list whose shapes match the weights' parameters, under their names."""
    parameters = [name for name in weights if not name.endswith(_BATCH_STATISTICS)]
    for tensors in lists:
        for names in (parameters, list(weights)):
            if [tensor.shape for tensor in tensors] == [weights[name].shape for name in names]:
                return dict(zip(names, tensors, strict=True))
    return {}


def _with_buffers(averaged: Weights, weights: Weights) -> Weights:
    """An average of the parameters alone is run with the model's own buffers."""
    return weights | averaged if averaged and averaged.keys() <= weights.keys() else averaged
