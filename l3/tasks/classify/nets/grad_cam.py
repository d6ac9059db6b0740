"""Grad-CAM (Selvaraju et al. 2017) shows which parts of an image support a class."""

from contextlib import ExitStack

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from l3.nets.pretrained import Pretrained
from l3.tasks.classify.nets.logistic import LinearHead


@torch.inference_mode(False)
@torch.enable_grad()
def grad_cam(backbone: Pretrained, head: LinearHead, image: Image.Image, label: int) -> Tensor:
    """Return a square map of the image from 0 to 1. It is all 0 if nothing supports the class."""
    encoder, layers = backbone.encode.eval(), []
    frame = image.resize((backbone.input_size,) * 2, Image.Resampling.BICUBIC)
    pixels = backbone.normalised(torch.from_numpy(np.array(frame))[None].to(head.weight.device))
    with ExitStack() as hooks:
        for module in encoder.modules():
            if isinstance(module, nn.LayerNorm):
                hooks.enter_context(module.register_forward_hook(lambda *io: layers.append(io[2])))
        pooled, hidden = encoder.outputs(pixels.requires_grad_())
    # The norm is detached, or the gradient would centre the map on 0 for any image.
    logits = head(pooled / pooled.detach().norm().clamp_min(1e-12))[0]
    # Adding one vector to every class's weights changes no prediction, so it must not show.
    score = logits[label] - logits.mean()

    # The last layer's patches do not affect a class token, so find the last ones that do.
    for layer in [hidden, *(layer for layer in layers[::-1] if layer.shape == hidden.shape)]:
        gradient = torch.autograd.grad(score, layer, retain_graph=True, materialize_grads=True)[0]
        weights = encoder.grid(gradient).mean((2, 3), keepdim=True)
        if weights.any():
            break
    heat = (weights * encoder.grid(layer.detach())).sum(1)[0].relu()
    return (heat / heat.max().clamp_min(1e-30)).cpu()
