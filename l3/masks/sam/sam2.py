"""This runs SAM 2.1 (Ravi et al. 2024), with the modules of transformers."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F
from transformers.models.sam2 import modeling_sam2
from transformers.models.sam2.configuration_sam2 import Sam2Config

from l3.errors import WeightsUnavailable
from l3.masks.sam.promptable import NATIVE_SIDE
from l3.nets.precision import fast_precision


class Sam2:
    thread_safe = True

    def __init__(self, weights: Path, device: torch.device) -> None:
        model = _load(weights).to(device)
        self._trunk = model.vision_encoder.backbone
        self._prompts, self._decoder = model.prompt_encoder, model.mask_decoder
        with fast_precision(device):
            lower = torch.is_autocast_enabled(device.type)
        # Weights are converted once, since autocast would convert them again for each image.
        self._dtype = torch.bfloat16 if lower else torch.float32
        with torch.no_grad():
            self._patch_codes = self._trunk._get_pos_embed((NATIVE_SIDE // 4,) * 2).to(self._dtype)
            self._image_codes = model.get_image_wide_positional_embeddings().to(self._dtype)
            self._no_memory = model.no_memory_embedding.flatten().to(self._dtype)
            self._no_mask = self._prompts.no_mask_embed.weight.view(1, -1, 1, 1).to(self._dtype)
        # Prompts stay in float32: bfloat16 would move a point by several pixels.
        self._neck = model.vision_encoder.to(self._dtype).neck
        self._decoder.to(self._dtype)
        for block in self._trunk.blocks:
            block.attn = _Attention(block.attn)

    def encode(self, pixels: Tensor) -> list[Tensor]:
        tokens = self._trunk.patch_embed(pixels.to(self._dtype, memory_format=torch.channels_last))
        tokens = tokens + self._patch_codes[:, : tokens.shape[1], : tokens.shape[2]]
        stages = []
        for index, block in enumerate(self._trunk.blocks):
            tokens = block(tokens)
            if index in self._trunk.stage_ends:
                stages.append(tokens.permute(0, 3, 1, 2))
        coarsest, coarse, fine, finest = (
            conv(stage) for conv, stage in zip(self._neck.convs, reversed(stages), strict=True)
        )
        coarse = coarse + F.interpolate(coarsest, scale_factor=2.0) + self._no_memory[:, None, None]
        return [self._decoder.conv_s0(finest), self._decoder.conv_s1(fine), coarse]

    def decode(self, features: list[Tensor], points: Tensor) -> tuple[Tensor, Tensor]:
        *details, coarse = features
        inside = torch.ones((*points.shape[:2], 1), dtype=torch.long, device=points.device)
        prompts, _ = self._prompts(points[:, :, None] - 0.5, inside, None, None)
        codes = self._image_codes[..., : coarse.shape[2], : coarse.shape[3]]
        logits, quality, *_ = self._decoder(
            image_embeddings=coarse,
            image_positional_embeddings=codes.expand_as(coarse),
            sparse_prompt_embeddings=prompts,
            dense_prompt_embeddings=self._no_mask,
            multimask_output=True,
            high_resolution_features=details,
        )
        return logits.flatten(1, 2).float(), quality.flatten(1).float()


class _Attention(torch.nn.Module):
    """This is Hiera's attention, without the extra weights that the library computes and drops."""

    def __init__(self, original: Any) -> None:
        super().__init__()
        self.qkv, self.proj = original.qkv, original.proj
        self._heads, self._stride = original.num_attention_heads, original.query_stride

    def forward(self, hidden_states: Tensor) -> Tensor:
        query, key, value = self.qkv(hidden_states).chunk(3, dim=-1)
        query = modeling_sam2.do_pool(query, self._stride)
        heads = (
            part.flatten(1, 2).unflatten(2, (self._heads, -1)).transpose(1, 2)
            for part in (query, key, value)
        )
        mixed = F.scaled_dot_product_attention(*heads)
        return self.proj(mixed.transpose(1, 2).reshape(query.shape))


def _load(weights: Path) -> Any:
    try:
        config = Sam2Config.from_json_file(weights.with_name("config.json"))
        with torch.device("meta"):
            model = modeling_sam2.Sam2Model(config)
        tensors = load_file(weights)  # These also hold the parts that track video.
        model.load_state_dict({name: tensors[name] for name in model.state_dict()}, assign=True)
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        raise WeightsUnavailable(
            f"{weights} does not hold SAM 2.1 as transformers saves it, a model.safetensors "
            f"beside its config.json ({type(error).__name__}: {str(error)[:200]})."
        ) from None
    return model.eval()
