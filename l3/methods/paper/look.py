"""This is the Look phase of the L3 paper (sections 3.2.1 and 3.3), for any visual encoder."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l3.methods.paper.settings import PaperSettings
from l3.nets.perceptron import perceptron

MASK_SIZE = 32
WIDTH = 64
CELLS = 16
"""The visual feature is a 4 by 4 map, and each cell is a query."""
FUSED = CELLS * WIDTH
HIDDEN = 256


def mlp(inputs: int, outputs: int) -> nn.Sequential:
    return perceptron(inputs, HIDDEN, outputs)


class MaskEncoder(nn.Sequential):
    """The paper's SegEnc encodes (M, 32, 32) masks, each on its own, as (M, WIDTH)."""

    def __init__(self) -> None:
        super().__init__(nn.Flatten(), mlp(MASK_SIZE**2, WIDTH), nn.LayerNorm(WIDTH))


class MaskDecoder(nn.Sequential):
    """The paper's SegDec decodes (M, WIDTH) features to (M, 32, 32) logits."""

    def __init__(self) -> None:
        super().__init__(mlp(WIDTH, MASK_SIZE**2), nn.Unflatten(1, (MASK_SIZE, MASK_SIZE)))


class PositionEmbedding(nn.Module):
    """This ends a visual encoder, so that cells that look alike still give different queries."""

    def __init__(self) -> None:
        super().__init__()
        self.places = nn.Parameter(torch.randn(CELLS, WIDTH) / 4)

    def forward(self, cells: Tensor) -> Tensor:
        return F.layer_norm(cells + self.places, [WIDTH])


class MaskAttention(nn.Module):
    """The attention of equations 12 and 13 has one head and no residual path.

    Its values come from the masks alone.
    """

    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        # With torch's default initialisation, MSF averages an image's masks into one feature.
        # MMCF then chooses between equal values, and appearance cannot affect the result.
        for projector in (self.query, self.key, self.value):
            nn.init.eye_(projector.weight)

    def forward(self, queries: Tensor, masks: Tensor, present: Tensor) -> Tensor:
        """Attend from (B, Q, WIDTH) queries to (B, C, WIDTH) masks. With no mask, give zeros."""
        scores = self.query(queries) @ self.key(masks).mT / WIDTH**0.5
        scores = scores.masked_fill(~present[:, None], torch.finfo(scores.dtype).min)
        return (scores.softmax(-1) * present[:, None]) @ self.value(masks)


class LookFeatures(NamedTuple):
    """These are one batch's features. Each field is documented with its letter in the paper."""

    present: Tensor
    """This (B, C) bool says which of the C slots hold a mask."""
    places: tuple[Tensor, ...]
    """These are the image and the slot of each of the M masks."""
    masks: Tensor
    """The paper's m is the masks that are present, as (M, 32, 32) in [0, 1]."""
    mask_features: Tensor
    """The paper's u is (M, WIDTH)."""
    fused_masks: Tensor
    """The paper's u_f is (B, C, WIDTH)."""
    visual: Tensor
    """The paper's v is (B, CELLS, WIDTH)."""
    final: Tensor
    """The paper's a is (B, FUSED)."""


class Look(nn.Module):
    """This holds every network of the paper's source-train stage, except its task module."""

    def __init__(
        self, settings: PaperSettings, vis_enc: nn.Module, vis_dec: nn.Module, x_vis_dec: nn.Module
    ) -> None:
        """The visual networks map the raw input to (B, CELLS, WIDTH) and back."""
        super().__init__()
        self.seg_enc, self.seg_dec = MaskEncoder(), MaskDecoder()
        self.vis_enc, self.vis_dec = nn.Sequential(vis_enc, PositionEmbedding()), vis_dec
        slots, self._fusion = settings.max_masks, settings.fusion
        self.msf = MaskAttention() if settings.msf else None
        if self._fusion in ("mmcf", "reversed"):
            self.mmcf = MaskAttention()
        if self._fusion != "mmcf":
            self.joined = mlp(slots * WIDTH + FUSED * (self._fusion == "concatenated"), FUSED)
        self.f_mp = mlp(FUSED, slots * WIDTH)
        self.x_vis_dec = x_vis_dec
        self.x_seg_slots, self.x_seg_dec = nn.Linear(FUSED, slots * WIDTH), MaskDecoder()

    def forward(self, raw: Tensor, planes: Tensor, counts: Tensor) -> LookFeatures:
        """`planes` is (B, C, 32, 32) uint8, and an image's first `counts` planes are masks."""
        present = torch.arange(planes.shape[1], device=planes.device) < counts[:, None]
        # Found once, since each index by `present` would wait for a GPU to count the masks.
        places = present.nonzero(as_tuple=True)
        masks = planes[places] / 255
        features = self.seg_enc(masks)
        slots = features.new_zeros(*present.shape, WIDTH).index_put(places, features)
        fused = self.msf(slots, slots, present) if self.msf else slots
        visual = self.vis_enc(raw)
        return LookFeatures(
            present, places, masks, features, fused, visual, self._final(visual, fused, present)
        )

    def _final(self, visual: Tensor, fused: Tensor, present: Tensor) -> Tensor:
        """Fuse masks and appearance with MMCF, or with one of the ablations of section 4.3."""
        if self._fusion == "mmcf":
            return self.mmcf(visual, fused, present).flatten(1)
        if self._fusion == "reversed":
            fused = self.mmcf(fused, visual, present.new_ones(visual.shape[:2]))
        parts = [fused * present[..., None], *[visual] * (self._fusion == "concatenated")]
        return self.joined(torch.cat(parts, dim=1).flatten(1))

    def leveraged(self) -> list[nn.Parameter]:
        """Return the parameters that the target-adapt stage may change."""
        return [*self.vis_enc.parameters(), *self.vis_dec.parameters()]

    def anchor_errors(self, seen: LookFeatures) -> Tensor:
        """Return F_MP's (M, WIDTH) squared errors. Its target is detached to prevent collapse."""
        predicted = self.f_mp(seen.visual.flatten(1)).view_as(seen.fused_masks)
        return (predicted.float() - seen.fused_masks.detach().float())[seen.places].square()

    def mask_errors(self, seen: LookFeatures, restored: Tensor) -> Tensor:
        """Return (M, 32, 32) cross-entropies of SegDec from u, plus XSegDec from `restored` (â)."""
        crossed = self.x_seg_slots(restored).view_as(seen.fused_masks)[seen.places]
        own, cross = (
            F.binary_cross_entropy_with_logits(logits.float(), seen.masks, reduction="none")
            for logits in (self.seg_dec(seen.mask_features), self.x_seg_dec(crossed))
        )
        return own + cross
