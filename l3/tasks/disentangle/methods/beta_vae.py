"""`beta-vae` is a β-VAE on pixels, which the L3 paper compares with."""

import torch

from l3.data.inputs import Inputs
from l3.methods.pixels.vae import PixelVae
from l3.tasks.disentangle.settings import BetaVaeSettings
from l3.workspace import Workspace


class BetaVae(PixelVae[BetaVaeSettings]):
    """This adapts by training again from scratch, so it keeps nothing of the source."""

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        self.load_state_dict(BetaVae(self.settings, 0, None).state_dict())
        self.fit(target, torch.empty(0), workspace)
