"""These encoders give global and patch features from the networks of timm and transformers."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn

from l3.core.framing import Side
from l3.nets.transfer import send

Pooling = Literal["class_token", "mean", "pooler_output", "cls_token_value", "forward_head"]
"""The last three are the names of a model's own pooling in transformers and timm."""
Spread = Annotated[float, Field(gt=0)]


class BackboneReading(BaseModel, frozen=True, extra="forbid"):
    """A reading says how a backbone's input is normalised and its output pooled.

    A checkpoint stores it, so that features stay the same when a library changes.
    """

    size: Side
    mean: tuple[float, float, float]
    std: tuple[Spread, Spread, Spread]
    bgr: bool = False
    """If true, the channels are reversed before `mean` and `std` apply."""
    pooling: Pooling
    prefix_tokens: int = Field(ge=0)
    """This many class and register tokens come before the patches."""


def standardised(frames: Tensor, mean: Sequence[float], std: Sequence[float]) -> Tensor:
    """Normalise (B, H, W, C) frames of 0 to 255, and return them as (B, C, H, W)."""
    centre, spread = (send(torch.tensor(own), frames.device) for own in (mean, std))
    return ((frames / 255 - centre) / spread).permute(0, 3, 1, 2)


class Encoder(nn.Module):
    """An encoder maps normalised (B, 3, S, S) pixels to (B, D) global and (B, P, G, G) features.

    With no `reading`, the tokens that do not fill a square are taken to lead the patches, and the
    global feature is the first of them, or else the patches' mean.
    """

    def __init__(self, network: Any, reading: BackboneReading | None = None) -> None:
        super().__init__()
        self.network, self.reading = network, reading

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        pooled, hidden = self.outputs(pixels)
        return pooled, self.grid(hidden)

    def outputs(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the global features, and the last hidden state that they were pooled from."""
        hidden = self.hidden(pixels)
        return self.pool(hidden), hidden

    def hidden(self, pixels: Tensor) -> Tensor:
        return self.network(pixels)

    def pool(self, hidden: Tensor) -> Tensor:
        patches = self.grid(hidden)
        has_class_token = hidden.numel() > patches.numel()
        return hidden[:, 0] if has_class_token else patches.mean((2, 3))

    def grid(self, hidden: Tensor) -> Tensor:
        """Return a transformer's patch tokens as a map, without its class and register tokens."""
        if hidden.ndim == 4:
            return hidden
        side = math.isqrt(hidden.shape[1] - (self.reading.prefix_tokens if self.reading else 0))
        return hidden[:, -side * side :].mT.unflatten(2, (side, side))


class TimmEncoder(Encoder):
    def hidden(self, pixels: Tensor) -> Tensor:
        return self.network.forward_features(pixels)

    def outputs(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        pooled, hidden = super().outputs(pixels)
        # CoaT and CrossViT give several scales, of which the last is the coarsest.
        return pooled, hidden[-1] if isinstance(hidden, list) else hidden

    def pool(self, hidden: Tensor) -> Tensor:
        return self.network.forward_head(hidden, pre_logits=True)

    def grid(self, hidden: Tensor) -> Tensor:
        channels_last = getattr(self.network, "output_fmt", None) == "NHWC"
        return super().grid(hidden.permute(0, 3, 1, 2) if channels_last else hidden)


class TransformersEncoder(Encoder):
    def run(self, pixels: Tensor) -> Any:
        """Return the model's whole output."""
        return self.network(pixel_values=pixels)

    def hidden(self, pixels: Tensor) -> Tensor:
        return self.run(pixels).last_hidden_state

    def outputs(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        if not self.reading or self.reading.pooling in ("class_token", "mean"):
            return super().outputs(pixels)
        output = self.run(pixels)
        return output[self.reading.pooling].flatten(1), output.last_hidden_state


class _UnmaskedEncoder(TransformersEncoder):
    """This runs ViT-MAE, which by default drops most patches at random and shuffles the rest."""

    def __init__(self, network: Any, reading: BackboneReading | None = None) -> None:
        super().__init__(network, reading)
        network.config.mask_ratio = 0.0

    def run(self, pixels: Tensor) -> Any:
        count = self.network.embeddings.patch_embeddings.num_patches
        in_order = torch.arange(count, device=pixels.device).float().expand(pixels.shape[0], -1)
        return self.network(pixel_values=pixels, noise=in_order)


class NaFlexEncoder(TransformersEncoder):
    """This runs SigLIP 2's NaFlex variant on the square grid of its position embeddings.

    Its own `forward` resizes them for each image, which cannot be traced to ONNX.
    """

    def run(self, pixels: Tensor) -> Any:
        from transformers.modeling_outputs import BaseModelOutputWithPooling

        model = getattr(self.network, "vision_model", self.network)
        side = model.config.patch_size
        squares = pixels.unflatten(3, (-1, side)).unflatten(2, (-1, side))
        patches = squares.permute(0, 2, 4, 3, 5, 1).flatten(3).flatten(1, 2)
        tokens = model.embeddings.patch_embedding(patches)
        tokens = tokens + model.embeddings.position_embedding.weight
        hidden = model.post_layernorm(model.encoder(inputs_embeds=tokens).last_hidden_state)
        pooled = model.head(hidden) if model.use_head else None
        return BaseModelOutputWithPooling(last_hidden_state=hidden, pooler_output=pooled)


def transformers_encoder(
    network: Any, reading: BackboneReading | None = None
) -> TransformersEncoder:
    """Return the encoder that gives this model's features of the whole image."""
    kinds = {"vit_mae": _UnmaskedEncoder, "siglip2_vision_model": NaFlexEncoder}
    return kinds.get(network.config.model_type, TransformersEncoder)(network, reading)
