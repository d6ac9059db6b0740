"""Grad-CAM (Selvaraju et al. 2017): where an image speaks for a class."""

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
    """A square map over the whole image, from 0 to 1, or all 0 if nothing speaks for the class."""
    encoder, layers = backbone.encode.eval(), []
    frame = image.resize((backbone.input_size,) * 2, Image.Resampling.BICUBIC)
    pixels = backbone.normalised(torch.from_numpy(np.array(frame))[None].to(head.weight.device))
    with ExitStack() as hooks:
        for module in encoder.modules():
            if isinstance(module, nn.LayerNorm):
                hooks.enter_context(module.register_forward_hook(lambda *io: layers.append(io[2])))
        pooled, hidden = encoder.outputs(pixels.requires_grad_())
    # Through the length, the gradient would centre the map on 0 whatever the image shows.
    logits = head(pooled / pooled.detach().norm().clamp_min(1e-12))[0]
    # Adding one vector to every class's weights changes no prediction, so it must not show.
    score = logits[label] - logits.mean()

    # A class token's last patches have no say: the last that do are those before its attention.
    for layer in [hidden, *(layer for layer in layers[::-1] if layer.shape == hidden.shape)]:
        gradient = torch.autograd.grad(score, layer, retain_graph=True, materialize_grads=True)[0]
        weights = encoder.grid(gradient).mean((2, 3), keepdim=True)
        if weights.any():
            break
    heat = (weights * encoder.grid(layer.detach())).sum(1)[0].relu()
    return (heat / heat.max().clamp_min(1e-30)).cpu()
