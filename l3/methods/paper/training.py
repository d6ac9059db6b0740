"""These are the losses and the Leverage phase that `l3-paper` has in every task."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from l3.data.inputs import Inputs
from l3.methods.base import Model
from l3.methods.loop import learn_decoder, learn_on_target
from l3.methods.paper.look import MASK_SIZE, Look, LookFeatures
from l3.methods.paper.settings import PaperSettings
from l3.methods.rows import Row
from l3.workspace import Workspace

LOOK_DECODERS = tuple(
    f"look.{name}" for name in ("vis_dec", "x_vis_dec", "seg_dec", "x_seg_slots", "x_seg_dec")
)


def feature_leverage_loss(
    look: Look, raw: Tensor, seen: LookFeatures, align: bool = True
) -> Tensor:
    """Return the loss of equation 11, for a raw input that is features."""
    own = F.mse_loss(look.vis_dec(seen.visual), raw)
    return _mean(look.anchor_errors(seen)) + own if align else own


def feature_learning_loss(look: Look, raw: Tensor, seen: LookFeatures, restored: Tensor) -> Tensor:
    """Return the loss of equation 9 without the task's own term, for a raw input of features."""
    crossed = look.x_vis_dec(restored.view_as(seen.visual))
    masks = _mean(look.mask_errors(seen, restored))
    return feature_leverage_loss(look, raw, seen) + masks + F.mse_loss(crossed, raw)


def with_masks(visuals: Iterator[Tensor], inputs: Inputs, slots: int) -> Iterator[Row]:
    """Yield each raw input, its masks padded to `slots` planes, and the number of its masks."""
    for index, visual in enumerate(visuals):
        masks = torch.from_numpy(inputs.masks(index).largest(slots).coverage(MASK_SIZE, MASK_SIZE))
        planes = torch.zeros(slots, MASK_SIZE, MASK_SIZE, dtype=torch.uint8)
        planes[: len(masks)] = (masks * 255).round()
        yield visual, planes, torch.tensor(len(masks))


def _mean(errors: Tensor) -> Tensor:
    """Return the mean, or zero for a batch that has no masks."""
    return errors.sum() / max(errors.numel(), 1)


def leverage(
    model: Model, look: Look, loss: Callable[[Tensor], Tensor], count: int, workspace: Workspace
) -> None:
    """Run the paper's Leverage phase, which adapts only the visual encoder and decoder."""
    settings: PaperSettings = model.settings
    if not model.has_decoder:
        # VisDec learns the target first, or its random weights would drag VisEnc away.
        learn_decoder(look.vis_dec.parameters(), loss, count, settings, workspace)
    learn_on_target(look.leveraged(), loss, count, settings, workspace)
