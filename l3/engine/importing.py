"""The user's own classifier as a checkpoint, with nothing of its source."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor, nn

from l3 import catalog
from l3.checkpoint import Checkpoint, build_task, short_hashes
from l3.classify.linear import Linear
from l3.data.labels import LABEL
from l3.errors import InvalidCheckpoint, InvalidSettings
from l3.imported.body import UpToHead
from l3.imported.frames import normalised
from l3.imported.libraries import built, candidates
from l3.imported.spec import (
    IMAGENET,
    Architecture,
    Imported,
    Pixels,
    Preprocessing,
    checked_classes,
)
from l3.imported.weights import read_weights
from l3.manifest import IMPORTED, Manifest
from l3.methods.linear_classifier import LinearClassifier
from l3.methods.settings import LinearClassifier as LinearSettings
from l3.nets import graphs
from l3.settings import nearest_hint


def import_weights(
    weights: Path | str,
    arch: str,
    classes: Sequence[str],
    preprocessing: Mapping[str, Any] | None = None,
    *,
    files: bool = True,
    hub: bool = True,
) -> Checkpoint:
    """From a state dict of a timm, torchvision or transformers classifier.

    `classes` is in the order of its outputs. `preprocessing` changes the architecture's usual one.
    `files` and `hub` say whether `arch` may name a path, and a model on the hub.
    """
    names, changes = checked_classes(classes), Preprocessing.parse(preprocessing or {})
    given, misfits = read_weights(Path(weights)), []
    for architecture, usual in candidates(arch, files, hub):
        try:
            network, taken = built(architecture, len(names), given)
        except InvalidCheckpoint as misfit:
            misfits.append(misfit)
            continue
        if not (usual or (changes.size and changes.mean and changes.std)):
            raise InvalidSettings(
                f"{arch} comes with no preprocessing that l3 can repeat. Give `size`, `mean` and "
                "`std`, and `resize` if the centre is cut out."
            )
        pixels = changes.over(usual or IMAGENET)
        head = _last_layer(network, "", pixels, len(names))
        own = {k: v.clone(memory_format=torch.contiguous_format) for k, v in taken.items()}
        return _checkpoint(network, head, names, pixels, architecture, save(own))
    raise misfits[0]


def import_module(
    module: nn.Module,
    head: str,
    classes: Sequence[str],
    preprocessing: Mapping[str, Any] | None = None,
) -> Checkpoint:
    """From any module that takes normalised (B, 3, H, W) pixels, and gives logits.

    `head` names its last linear layer, or a part that ends with it. The rest is traced, so the
    checkpoint opens without the module's code. `preprocessing` changes ImageNet's.
    """
    names, pixels = (
        checked_classes(classes),
        Preprocessing.parse(preprocessing or {}).over(IMAGENET),
    )
    network = copy.deepcopy(module).cpu().float().eval().requires_grad_(False)
    if head not in (parts := dict(network.named_modules())):
        raise InvalidSettings(f"The module has no part {head!r}.{nearest_hint(head, list(parts))}")
    head = _last_layer(network, head, pixels, len(names))
    body = UpToHead(network, head, pixels)
    graph = graphs.traced(body, _noise(pixels)).SerializeToString()
    wanted = body(frames := _noise(pixels, 3))
    if (graphs.runner(graph)(frames) - wanted).abs().max() > 1e-3 * wanted.abs().max():
        raise InvalidCheckpoint("The traced network does not repeat the module. Is it random?")
    return _checkpoint(network, head, names, pixels, None, graph)


def _noise(pixels: Pixels, count: int = 2) -> Tensor:
    random = torch.Generator().manual_seed(count)
    return torch.randint(256, (count, *pixels.framing.size, 3), generator=random).byte()


def _last_layer(network: nn.Module, within: str, pixels: Pixels, classes: int) -> str:
    """The name of the linear layer that gives the logits, as a run of the network shows it."""
    ran: list[tuple[str, Tensor]] = []
    with ExitStack() as hooks:
        for name, layer in network.get_submodule(within).named_modules(prefix=within):
            if isinstance(layer, nn.Linear):
                hooks.enter_context(
                    layer.register_forward_hook(
                        lambda _, __, out, n=name: ran.append((n, out.clone()))
                    )
                )
        try:
            output = network(normalised(_noise(pixels), pixels))
        except (RuntimeError, AssertionError, ValueError) as error:
            raise InvalidSettings(
                f"The model does not run on images {pixels.framing}: {error} Check `size`."
            ) from None
    output = output if isinstance(output, Tensor) else getattr(output, "logits", None)
    if output is None:
        raise InvalidSettings("The model must give its logits as a tensor, or as `logits`.")
    if not output.isfinite().all():
        raise InvalidCheckpoint("The model's outputs are not finite numbers. Check its weights.")
    if output.shape[-1] != classes:
        raise InvalidSettings(f"The model has {output.shape[-1]} outputs, for {classes} names.")
    for name, logits in ran[::-1]:
        forms = (logits, logits.softmax(-1), logits.log_softmax(-1))
        if logits.shape == output.shape and any(f.allclose(output, atol=1e-5) for f in forms):
            return name
    where = f" in {within!r}" if within else ""
    raise InvalidSettings(
        f"The model's logits do not come from one linear layer{where}, which is what l3 adapts."
    )


def _checkpoint(
    network: nn.Module,
    head: str,
    names: list[str],
    pixels: Pixels,
    architecture: Architecture | None,
    stored: bytes,
) -> Checkpoint:
    layer = network.get_submodule(head)
    assert isinstance(layer, nn.Linear)
    spec = Imported(
        architecture=architecture,
        head=head,
        classes=len(names),
        width=layer.in_features,
        pixels=pixels,
        stored_bytes=len(stored),
    )
    settings, built_with = (
        LinearSettings(backbone=IMPORTED),
        {IMPORTED: spec.model_dump(mode="json")},
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = LinearClassifier(settings, len(names), built_with)
    assert model.body
    model.body.stored = torch.frombuffer(bytearray(stored), dtype=torch.uint8)
    bias = torch.zeros(len(names)) if layer.bias is None else layer.bias
    model.readout.become(Linear(layer.weight, bias))
    manifest = Manifest(
        task="classify",
        method=catalog.BASELINE,
        settings=settings.model_dump(mode="json"),
        seed=0,
        input_size=model.input_size,
        crop="none" if pixels.framing.resize is None else "centre",
        labels={LABEL: names},
        built_with=built_with,
        source_digest=None,
    )
    task = build_task("classify", manifest.labels, settings)
    return Checkpoint(manifest, model.eval(), task.eval(), short_hashes([]))
