"""This runs the first SAM (Kirillov et al. 2023), through the segment-anything package."""

import pickle
import re
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from segment_anything import sam_model_registry
from torch import Tensor

from l3.errors import WeightsUnavailable
from l3.nets.precision import fast_precision

# These turn the hub's tensor names into the package's, and apply in order.
RENAMES = (
    (r"^vision_encoder\.layers", "image_encoder.blocks"),
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"neck\.conv1", "neck.0"),
    (r"neck\.layer_norm1", "neck.1"),
    (r"neck\.conv2", "neck.2"),
    (r"neck\.layer_norm2", "neck.3"),
    (r"\.mask_embed\.conv1", ".mask_downscaling.0"),
    (r"\.mask_embed\.layer_norm1", ".mask_downscaling.1"),
    (r"\.mask_embed\.conv2", ".mask_downscaling.3"),
    (r"\.mask_embed\.layer_norm2", ".mask_downscaling.4"),
    (r"\.mask_embed\.conv3", ".mask_downscaling.6"),
    (r"\.point_embed\.", ".point_embeddings."),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"layer_norm", "norm"),
    (r"(_mlps\.\d|_head)\.layers\.0", r"\1.layers.1"),
    (r"proj_in", "layers.0"),
    (r"proj_out", "layers.2"),
    (r".*\.positional_embedding", "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix"),
)


def load_sam(name: str, weights: Path, device: torch.device) -> Any:
    """Load the package's model from Meta's .pth file, or from safetensors under either naming."""
    model = sam_model_registry[name.removeprefix("sam-").replace("-", "_")]()
    try:
        if weights.suffix == ".safetensors":
            tensors = load_file(weights)
        else:
            tensors = torch.load(weights, "cpu", weights_only=True)
        if "vision_encoder.pos_embed" in tensors:
            tensors = {_package_name(key): tensor for key, tensor in tensors.items()}
        model.load_state_dict(tensors)
    except (RuntimeError, TypeError, EOFError, SafetensorError, pickle.UnpicklingError) as error:
        raise WeightsUnavailable(
            f"{weights} does not hold the weights of {name} ({str(error)[:200]})."
        ) from None
    return model.to(device).eval()


def _package_name(key: str) -> str:
    for pattern, replacement in RENAMES:
        key = re.sub(pattern, replacement, key)
    return key


class Sam1:
    thread_safe = False  # `encode` swaps the encoder's tensors while it runs.

    def __init__(self, name: str, weights: Path, device: torch.device) -> None:
        self._sam = load_sam(name, weights, device)

    def encode(self, pixels: Tensor) -> list[Tensor]:
        encoder = self._sam.image_encoder
        height, width = (side // 16 for side in pixels.shape[2:])
        cropped = {"pos_embed": encoder.pos_embed[:, :height, :width]}
        for index, block in enumerate(encoder.blocks):
            if not block.window_size:
                for table, side in (("rel_pos_h", height), ("rel_pos_w", width)):
                    offsets = getattr(block.attn, table)
                    zero = len(offsets) // 2
                    cropped[f"blocks.{index}.attn.{table}"] = offsets[zero - side + 1 : zero + side]
        with fast_precision(pixels.device):
            return [torch.func.functional_call(encoder, cropped, pixels)]

    def decode(self, features: list[Tensor], points: Tensor) -> tuple[Tensor, Tensor]:
        (embeddings,) = features
        corner = (..., slice(embeddings.shape[2]), slice(embeddings.shape[3]))
        codes = self._sam.prompt_encoder.get_dense_pe()[corner]
        outputs = []
        for embedding, places in zip(embeddings, points, strict=True):  # It takes one image.
            inside = torch.ones((len(places), 1), device=places.device)
            sparse, dense = self._sam.prompt_encoder((places[:, None] - 0.5, inside), None, None)
            with fast_precision(points.device):
                outputs.append(
                    self._sam.mask_decoder(embedding[None], codes, sparse, dense[corner], True)
                )
        logits, quality = (torch.stack(part).float() for part in zip(*outputs, strict=True))
        return logits.flatten(1, 2), quality.flatten(1)
