"""DINOv2 (Oquab et al. 2024) for inference, read straight from the weights that transformers saves.

It is the default backbone. Importing transformers takes longer than predicting an image does, and
its attention is slow in bfloat16 on a CPU. A test holds this network to transformers' own.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from l3.core.hub import CONFIG, PREPROCESSOR, WEIGHTS

_ARCHITECTURE = {
    "model_type": "dinov2",
    "hidden_act": "gelu",
    "use_swiglu_ffn": False,
    "qkv_bias": True,
    "num_channels": 3,
}
_PROCESSING = {"do_normalize": True, "do_rescale": True, "rescale_factor": 1 / 255}
_PROJECTIONS = tuple(f"attention.attention.{part}" for part in ("query", "key", "value"))

Layer = tuple[Tensor, Tensor]
"""A layer is a weight and a bias."""


def is_dinov2(folder: Path) -> bool:
    """Say whether a model's files hold the network and the preprocessing that this one repeats."""
    if not (folder / PREPROCESSOR).exists():
        return False
    config, processor = (json.loads((folder / n).read_bytes()) for n in (CONFIG, PREPROCESSOR))
    if not (_has(config, _ARCHITECTURE) and _has(processor, _PROCESSING)):
        return False
    with safe_open(folder / WEIGHTS, "numpy") as weights:
        has_layout = f"encoder.layer.0.{_PROJECTIONS[0]}.weight" in weights.keys()  # noqa: SIM118
    return has_layout and processor.get("image_processor_type", "").startswith("BitImageProcessor")


def _has(settings: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    return all(settings.get(name) == value for name, value in wanted.items())


class Dinov2:
    """Matrix products are in `dtype`. The residual stream and its norms stay in float32."""

    def __init__(
        self,
        config: Mapping[str, Any],
        weights: Mapping[str, Tensor],
        size: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        def layer(name: str, scale: Tensor | None = None, kind: torch.dtype = dtype) -> Layer:
            weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
            if scale is not None:
                weight, bias = weight * scale[:, None], bias * scale
            return weight.to(device, kind), bias.to(device, kind)

        def block(at: str) -> tuple[Layer, ...]:
            projections = zip(*(layer(at + name) for name in _PROJECTIONS), strict=True)
            weight, bias = map(torch.cat, projections)
            # Each layer scale is folded into the layer before it.
            return (
                layer(f"{at}norm1", kind=torch.float32),
                (weight, bias),
                layer(f"{at}attention.output.dense", weights[f"{at}layer_scale1.lambda1"]),
                layer(f"{at}norm2", kind=torch.float32),
                layer(f"{at}mlp.fc1"),
                layer(f"{at}mlp.fc2", weights[f"{at}layer_scale2.lambda1"]),
            )

        self._dtype, self._epsilon = dtype, config["layer_norm_eps"]
        self._heads, self._patch = config["num_attention_heads"], config["patch_size"]
        self._grid = size // self._patch
        self._embed = layer("embeddings.patch_embeddings.projection")
        self._blocks = [block(f"encoder.layer.{n}.") for n in range(config["num_hidden_layers"])]
        self._norm = layer("layernorm", kind=torch.float32)
        positions = weights["embeddings.position_embeddings"].float()
        self._class_token = (weights["embeddings.cls_token"] + positions[:, :1]).to(device)
        self._positions = _resized(positions[:, 1:], self._grid).to(device)

    @classmethod
    def load(cls, folder: Path, size: int, device: torch.device, dtype: torch.dtype) -> Self:
        config = json.loads((folder / CONFIG).read_bytes())
        return cls(config, load_file(folder / WEIGHTS), size, device, dtype)

    def __call__(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Map normalised (B, 3, S, S) pixels to (B, D) global and (B, D, G, G) patch features."""
        patches = F.conv2d(pixels.to(self._dtype), *self._embed, stride=self._patch)
        patches = patches.flatten(2).mT + self._positions
        tokens = torch.cat([self._class_token.expand(len(pixels), -1, -1), patches], dim=1)
        for norm1, qkv, out, norm2, up, down in self._blocks:
            tokens += F.linear(self._attend(F.linear(self._normed(tokens, norm1), *qkv)), *out)
            tokens += F.linear(F.gelu(F.linear(self._normed(tokens, norm2), *up)), *down)
        tokens = F.layer_norm(tokens, tokens.shape[-1:], *self._norm, self._epsilon)
        return tokens[:, 0], tokens[:, 1:].mT.unflatten(2, (self._grid, self._grid))

    def _normed(self, tokens: Tensor, norm: Layer) -> Tensor:
        return F.layer_norm(tokens, tokens.shape[-1:], *norm, self._epsilon).to(self._dtype)

    def _attend(self, projected: Tensor) -> Tensor:
        query, key, value = projected.unflatten(2, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        if projected.is_cpu and self._dtype == torch.bfloat16:
            # Here two plain products take half the time of the fused kernel.
            mixed = (query * query.shape[-1] ** -0.5 @ key.contiguous().mT).softmax(-1) @ value
        else:
            mixed = F.scaled_dot_product_attention(query, key, value)
        return mixed.transpose(1, 2).flatten(2)


def _resized(positions: Tensor, grid: int) -> Tensor:
    """Resample (1, N², D) position embeddings to (1, grid², D)."""
    side = round(positions.shape[1] ** 0.5)
    square = positions.unflatten(1, (side, side)).permute(0, 3, 1, 2)
    return F.interpolate(square, (grid, grid), mode="bicubic").flatten(2).mT.contiguous()
