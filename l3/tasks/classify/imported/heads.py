"""This infers from the weights' shapes how a user changed a classifier's head and stem."""

from collections import defaultdict
from typing import get_args

import torch
from torch import nn

from l3.tasks.classify.imported.class_order import natural
from l3.tasks.classify.imported.spec import Activation, Head, Layer
from l3.tasks.classify.imported.weights import Weights

_ACTIVATIONS: dict[Activation, type[nn.Module]] = {
    "relu": nn.ReLU,
    "relu6": nn.ReLU6,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "selu": nn.SELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "mish": nn.Mish,
    "hardswish": nn.Hardswish,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "none": nn.Identity,
}


def changed_head(
    network: nn.Module, weights: Weights, classes: int, activation: Activation
) -> tuple[Head | None, Weights]:
    """Return the head that replaces the network's own, if any, and the weights renamed to fit."""
    linear = {name: m for name, m in network.named_modules() if isinstance(m, nn.Linear)}
    last = next((name for name in reversed(linear) if linear[name].out_features == classes), None)
    if last is None:
        return None, weights
    # People replace the last layer, or the Sequential that ends with it.
    parent = last.rpartition(".")[0]
    outer = parent if parent and isinstance(network.get_submodule(parent), nn.Sequential) else last
    expected = network.state_dict()
    given, wanted = _shapes(weights, outer), _shapes(expected, outer)
    rows = given.get(f"{last}.weight", (0,))[:1]
    others_fit = _without(given, last) == _without(wanted, last)
    if given.keys() == wanted.keys() and others_fit and rows != (1,):
        return None, weights
    place = last if others_fit else outer
    parts = {name.partition(".")[0] for name in expected}
    # A Lightning module often keeps its head beside the backbone, under a name of its own.
    own = [*_shapes(weights, place)] or [k for k in weights if k.partition(".")[0] not in parts]
    width = next(m.in_features for name, m in linear.items() if f"{name}.".startswith(f"{place}."))
    chain = _chain({name: weights[name] for name in own}, width, activation)
    if not chain:
        return None, weights
    renamed = {name: tensor for name, tensor in weights.items() if name not in own}
    for at, (_, tensors) in enumerate(chain, 1):
        renamed |= {f"{place}.{at}.{name}": tensor for name, tensor in tensors.items()}
    return Head(place=place, layers=tuple(layer for layer, _ in chain)), renamed


def put_head(network: nn.Module, head: Head, weights: Weights) -> None:
    """Give the network these layers, in the sizes that the weights have. It loads none."""
    layers: list[nn.Module] = [nn.Flatten()]
    for at, layer in enumerate(head.layers, 1):
        if layer in _ACTIVATIONS:
            layers.append(_ACTIVATIONS[layer]())
            continue
        shape = weights[f"{head.place}.{at}.weight"].shape
        if layer == "linear":
            layers.append(nn.Linear(shape[1], shape[0], f"{head.place}.{at}.bias" in weights))
        else:
            layers.append((nn.BatchNorm1d if layer == "batch_norm" else nn.LayerNorm)(shape[0]))
    network.set_submodule(head.place, nn.Sequential(*layers))


def put_stem(network: nn.Module, weights: Weights) -> None:
    """Make the first convolution read one channel, if that is what its weights read."""
    name, stem = _stem(network)
    given = weights.get(f"{name}.weight")
    if stem is None or given is None or given.shape != stem.weight[:, :1].shape:
        return
    stem.in_channels, stem.weight = 1, nn.Parameter(torch.empty(given.shape))
    stem.bias = nn.Parameter(torch.empty(len(given))) if f"{name}.bias" in weights else None
    if hasattr(network, "transform_input"):
        network.transform_input = False  # type: ignore[assignment]


def reads_grey(network: nn.Module) -> bool:
    stem = _stem(network)[1]
    return stem is not None and stem.in_channels == 1


def has_activation(head: Head | None) -> bool:
    return head is not None and any(layer in get_args(Activation) for layer in head.layers)


def _stem(network: nn.Module) -> tuple[str, nn.Conv2d | None]:
    found = ((name, m) for name, m in network.named_modules() if isinstance(m, nn.Conv2d))
    return next(found, ("", None))


def _shapes(weights: Weights, place: str) -> dict[str, tuple[int, ...]]:
    return {name: tuple(t.shape) for name, t in weights.items() if name.startswith(f"{place}.")}


def _without(shapes: dict[str, tuple[int, ...]], place: str) -> dict[str, tuple[int, ...]]:
    return {name: shape for name, shape in shapes.items() if not name.startswith(f"{place}.")}


def _chain(weights: Weights, width: int, activation: Activation) -> list[tuple[Layer, Weights]]:
    """Return the layers in running order, or none if they do not chain from this width.

    An activation has no weights. It takes the first free index after a hidden layer in a
    Sequential, and stands just before the next linear layer if the layers have names.
    """
    layers: dict[str, Weights] = defaultdict(dict)
    for name, tensor in weights.items():
        layer, _, part = name.rpartition(".")
        layers[layer][part] = tensor
    if not all("weight" in own and own["weight"].ndim in (1, 2) for own in layers.values()):
        return []
    indices = {name: int(at) for name in layers if (at := name.rpartition(".")[2]).isdecimal()}
    waiting = sorted(layers, key=natural) if len(indices) == len(layers) else list(layers)
    chain: list[tuple[Layer, Weights]] = []
    before, needs_activation = "", False
    while waiting:
        name = next((name for name in waiting if layers[name]["weight"].shape[-1] == width), "")
        if not name:
            return []
        waiting.remove(name)
        own, is_linear = layers[name], layers[name]["weight"].ndim == 2
        siblings = name.rpartition(".")[0] == before.rpartition(".")[0]
        in_one_list = siblings and name in indices and before in indices
        if needs_activation and (indices[name] > indices[before] + 1 if in_one_list else is_linear):
            chain.append((activation, {}))
            needs_activation = False
        norm: Layer = "batch_norm" if "running_mean" in own else "layer_norm"
        chain.append(("linear" if is_linear else norm, own))
        before, width = name, len(own["weight"])
        needs_activation |= is_linear
    return chain if chain and chain[-1][0] == "linear" else []
