"""This finds a backbone's own preprocessing and pooling, and checks that l3 reproduces them."""

import math
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from l3.errors import WeightsUnavailable
from l3.nets.encoders import (
    BackboneReading,
    Encoder,
    NaFlexEncoder,
    Pooling,
    TimmEncoder,
    standardised,
    transformers_encoder,
)

Prepare = Callable[[Image.Image], Tensor]
"""This is a model's own processor, which maps an image to (1, C, H, W) pixels."""
MOST_PREFIX_TOKENS = 16


def probe(side: int) -> Tensor:
    """Return a (1, side, side, 3) uint8 frame of noise."""
    return torch.randint(256, (1, side, side, 3), generator=torch.Generator()).byte()


def agree(given: Tensor, wanted: Tensor) -> bool:
    """Say whether two tensors differ only by rounding, whatever their scale."""
    if given.shape != wanted.shape:
        return False
    return bool((given - wanted).abs().max() <= 1e-4 * wanted.abs().max())


def normalisation(prepare: Prepare, mode: str = "RGB") -> dict[str, Any]:
    """Measure the `mean` and `std` that a processor applies, on a black and a white image.

    Its settings can mislead: EfficientNet's processor divides by `image_std` twice.
    """
    black, white = (
        prepare(Image.new(mode, (256, 256), colour))[0].double().flatten(1).median(1).values
        for colour in ("black", "white")
    )
    std = 1 / (white - black)
    return {
        name: tuple(float(f"{value:.7g}") + 0.0 for value in values.tolist())
        for name, values in (("mean", -black * std), ("std", std))
    }


def of_timm(network: Any) -> BackboneReading:
    from timm.data import resolve_model_data_config

    config = resolve_model_data_config(network)
    size, mean, std = config["input_size"][-1], config["mean"], config["std"]
    pixels = standardised(probe(size), mean, std)
    pooled, hidden = TimmEncoder(network).outputs(pixels)
    if not agree(pooled, network(pixels).flatten(1)):
        raise WeightsUnavailable("l3 cannot repeat its pooling. Name another model.")
    prefix = _prefix_tokens(hidden, getattr(network, "num_prefix_tokens", -1))
    return BackboneReading(
        size=size, mean=mean, std=std, pooling="forward_head", prefix_tokens=prefix
    )


def of_transformers(network: Any, folder: Path, missing: Collection[str]) -> BackboneReading:
    """Return a transformers model's reading. `missing` names the weights that its file lacks."""
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    encoder, config = transformers_encoder(network), network.config
    naflex = isinstance(encoder, NaFlexEncoder)
    fixed = {"max_num_patches": config.num_patches} if naflex else {}

    def processed(image: Image.Image, **how: Any) -> Any:
        return processor(images=image, return_tensors="pt", **fixed, **how)

    def prepare(image: Image.Image, **how: Any) -> Tensor:
        values = processed(image, **how)["pixel_values"]
        return _unpatched(values, config.patch_size) if naflex else values

    size = max(prepare(Image.new("RGB", (256, 256))).shape[2:])
    frame, found = probe(size), normalisation(prepare)
    image = Image.fromarray(frame[0].numpy())
    # l3 resizes the whole frame, so the processor's resize and crop are left out.
    pixels = prepare(image, do_resize=False, do_center_crop=False)
    bgr = not agree(standardised(frame, **found), pixels)
    if bgr and not agree(standardised(frame.flip(-1), **found), pixels):
        raise WeightsUnavailable("l3 cannot repeat its image processor. Name another model.")

    own = network(**processed(image)) if naflex else encoder.run(pixels)
    hidden, patch = own.last_hidden_state, getattr(config, "patch_size", None)
    spare = hidden.shape[1] - (size // patch) ** 2 if isinstance(patch, int) else -1
    prefix = _prefix_tokens(hidden, spare)
    pooling = _pooling(network, own, prefix)
    reading = BackboneReading(size=size, bgr=bgr, pooling=pooling, prefix_tokens=prefix, **found)
    encoder.reading = reading
    pooled, again = encoder.outputs(pixels)
    if not agree(again, hidden) or (pooling in own and not agree(pooled, own[pooling].flatten(1))):
        raise WeightsUnavailable("Its features differ from run to run. Name another model.")
    _check_trained(encoder, pixels, missing)
    return reading


def _unpatched(patches: Tensor, side: int) -> Tensor:
    """Rearrange NaFlex's (1, G², side² * 3) patches as a (1, 3, G * side, G * side) image."""
    grid = math.isqrt(patches.shape[1])
    squares = patches.reshape(1, grid, grid, side, side, 3).permute(0, 5, 1, 3, 2, 4)
    return squares.reshape(1, 3, grid * side, grid * side)


def _prefix_tokens(hidden: Tensor, stated: int) -> int:
    """Count the tokens before the patches. `stated` is negative if the config does not tell."""
    if hidden.ndim == 4:
        return 0
    tokens = hidden.shape[1]
    prefix = stated if stated >= 0 else tokens - math.isqrt(tokens) ** 2
    if prefix > MOST_PREFIX_TOKENS:
        raise WeightsUnavailable("Its output is not a square grid of patches. Name an encoder.")
    return prefix


def _pooling(network: Any, output: Any, prefix_tokens: int) -> Pooling:
    if "cls_token_value" in output:
        return "cls_token_value"
    # ViT and DeiT add BERT's dense pooler, which their classifiers neither read nor train.
    if "pooler_output" in output and not hasattr(getattr(network, "pooler", None), "dense"):
        return "pooler_output"
    return "class_token" if prefix_tokens else "mean"


def _check_trained(encoder: Encoder, pixels: Tensor, missing: Collection[str]) -> None:
    """Refuse a model that reads weights which its file lacks. One run with them as NaN shows it."""
    network, state = encoder.network, encoder.network.state_dict()
    lacking = {
        name: state[name].clone()
        for name in sorted(missing)
        if name in state and state[name].is_floating_point()
        # A pretrained model may lack its pooler's norm, and a new one only standardises.
        if not (
            name.startswith("pooler.")
            and isinstance(network.get_submodule(name.rpartition(".")[0]), nn.LayerNorm)
        )
    }
    if not lacking:
        return
    for name in lacking:
        state[name].fill_(torch.nan)
    is_read = any(features.isnan().any() for features in encoder(pixels))
    for name, values in lacking.items():
        state[name].copy_(values)
    if is_read:
        raise WeightsUnavailable(
            f"Its weights lack {next(iter(lacking))}, so its features would be random."
        )
