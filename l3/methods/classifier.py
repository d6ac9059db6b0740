"""What every classifier has: a summary of its source, against which adaptation is judged."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from l3.classify.summary import SourceSummary
from l3.methods.backboned import BackboneModel, S
from l3.methods.base import Inputs
from l3.workspace import Workspace


class Classifier(BackboneModel[S]):
    """Its `fit` also fits `summary`."""

    def __init__(self, settings: S, classes: int, built_with: dict[str, Any] | None) -> None:
        super().__init__(settings, classes, built_with)
        self.summary = SourceSummary(self.backbone.width, classes)

    def features(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        """Each image's global feature, at unit length, on the workspace's device."""
        pooled = torch.stack(list(self.backbone.pooled(inputs, workspace)))
        return F.normalize(pooled.to(workspace.device, torch.float32))
