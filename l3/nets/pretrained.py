"""Vision models from the hub, through transformers or timm. Neither loads until needed."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

from l3 import bundles
from l3.errors import WeightsUnavailable

WEIGHTS = "model.safetensors"
PREPROCESSOR = "preprocessor_config.json"


class Encoder(nn.Module):
    """Normalised (B, 3, S, S) pixels to (B, D) global and (B, P, G, G) patch features."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(pixels)
        return self.pool(hidden), self.grid(hidden)

    def hidden(self, pixels: Tensor) -> Tensor:
        return self.network(pixels)

    def pool(self, hidden: Tensor) -> Tensor:
        patches = self.grid(hidden)
        has_class_token = hidden.numel() > patches.numel()
        return hidden[:, 0] if has_class_token else patches.mean((2, 3))

    def grid(self, hidden: Tensor) -> Tensor:
        """A transformer's tokens as a map, without the class and register tokens that lead them."""
        if hidden.ndim == 4:
            return hidden
        side = math.isqrt(hidden.shape[1])
        return hidden[:, -side * side :].mT.unflatten(2, (side, side))


class _TimmEncoder(Encoder):
    def hidden(self, pixels: Tensor) -> Tensor:
        return self.network.forward_features(pixels)

    def pool(self, hidden: Tensor) -> Tensor:
        return self.network.forward_head(hidden, pre_logits=True)

    def grid(self, hidden: Tensor) -> Tensor:
        channels_last = getattr(self.network, "output_fmt", None) == "NHWC"
        return super().grid(hidden.permute(0, 3, 1, 2) if channels_last else hidden)


class _TransformersEncoder(Encoder):
    def hidden(self, pixels: Tensor) -> Tensor:
        return self.network(pixel_values=pixels).last_hidden_state


@dataclass(frozen=True)
class Pretrained:
    revision: str
    input_size: int
    mean: list[float]
    std: list[float]
    encode: Encoder

    def normalised(self, frames: Tensor) -> Tensor:
        """(B, S, S, 3) uint8 frames as the encoder takes them."""
        return standardised(frames, self.mean, self.std)


def standardised(frames: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    """From (B, H, W, 3) uint8 to (B, 3, H, W)."""
    centre, spread = (torch.tensor(own, device=frames.device) for own in (mean, std))
    return ((frames / 255 - centre) / spread).permute(0, 3, 1, 2)


@lru_cache(maxsize=4)
def load(name: str, revision: str | None, device: torch.device) -> Pretrained:
    """Frozen, at a hub commit or at the newest. No pickle is read and no remote code runs."""
    try:
        folder = folder_of(name, revision)
        # Building a network draws random numbers, which must not shift a seeded run.
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            model = (_from_timm if _is_timm(folder) else _from_transformers)(folder)
            model.encode.eval().requires_grad_(False).to(device)
        with torch.no_grad():
            model.encode(torch.zeros(1, 3, model.input_size, model.input_size, device=device))
    except Exception as error:  # The hub and the two libraries have no error class in common.
        at = f" at revision {revision}" if revision else ""
        cause = str(error).strip().partition("\n")[0]
        raise WeightsUnavailable(
            f"The backbone {name!r}{at} could not be loaded ({cause}). Check the connection, and "
            f"name a transformers or timm vision model on the Hugging Face hub that has {WEIGHTS}."
        ) from error
    return model


def folder_of(name: str, revision: str | None) -> Path:
    """Where a model's files lie, fetched if need be. The folder is named as its revision."""
    if revision and bundles.is_bundled(revision):
        return bundles.folder_of(revision)
    folder = Path(hf_hub_download(name, "config.json", revision=revision)).parent
    for file in [WEIGHTS] if _is_timm(folder) else [WEIGHTS, PREPROCESSOR]:
        hf_hub_download(name, file, revision=folder.name)
    return folder


def _is_timm(folder: Path) -> bool:
    return "pretrained_cfg" in json.loads((folder / "config.json").read_bytes())


def _from_timm(folder: Path) -> Pretrained:
    import timm

    network = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
    config = timm.data.resolve_model_data_config(network)
    size = config["input_size"][-1]
    mean, std = list(config["mean"]), list(config["std"])
    return Pretrained(folder.name, size, mean, std, _TimmEncoder(network))


def _from_transformers(folder: Path) -> Pretrained:
    from transformers import AutoModel
    from transformers.utils import logging

    config = json.loads((folder / PREPROCESSOR).read_bytes())
    size = config.get("crop_size") or config["size"]
    size = max(size.values()) if isinstance(size, dict) else size

    logging.disable_progress_bar()
    network, report = AutoModel.from_pretrained(
        folder,
        use_safetensors=True,
        trust_remote_code=False,
        dtype=torch.float32,
        output_loading_info=True,
    )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"its weights lack {missing[0]}")
    mean, std = config["image_mean"], config["image_std"]
    return Pretrained(folder.name, size, mean, std, _TransformersEncoder(network))
