"""What every classifier has: a summary of its source, against which adaptation is judged."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from l3.classify.summary import SourceSummary
from l3.imported.body import Body
from l3.imported.spec import Imported
from l3.manifest import IMPORTED
from l3.methods.backboned import S, pinned_backbone
from l3.methods.base import Inputs, Model
from l3.workspace import Workspace


class Classifier(Model[S]):
    """It reads a `backbone`, and its `fit` also fits `summary`; or it is an imported `body`."""

    def __init__(self, settings: S, classes: int, built_with: dict[str, Any] | None) -> None:
        super().__init__(settings, classes, built_with)
        self.body: Body | None = None
        if IMPORTED in self.built_with:
            self.body = Body(spec := Imported.model_validate(self.built_with[IMPORTED]))
            self.width, self.input_size = spec.width, max(spec.pixels.framing.size)
        else:
            self.backbone = pinned_backbone(settings, self.built_with)
            self.width, self.input_size = self.backbone.width, self.backbone.input_size
        self.summary = SourceSummary(self.width, classes)

    def features(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        """Each image's global feature, on the workspace's device. A backbone's has unit length."""
        if self.body:
            return self.body.features(inputs, workspace)
        pooled = torch.stack(list(self.backbone.pooled(inputs, workspace)))
        return F.normalize(pooled.to(workspace.device, torch.float32))
