"""What every classifier has: a summary of its source, against which adaptation is judged."""

from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

from l3.core.manifest import IMPORTED
from l3.data.inputs import Inputs
from l3.methods.base import Model
from l3.methods.settings import BackboneSettings
from l3.nets.backbone import Backbone
from l3.tasks.classify.imported.body import Body
from l3.tasks.classify.imported.spec import Imported
from l3.tasks.classify.nets.summary import SourceSummary
from l3.workspace import Workspace

S = TypeVar("S", bound=BackboneSettings)


class Classifier(Model[S]):
    """It reads a `backbone`, and its `fit` also fits `summary`; or it is an imported `body`."""

    def __init__(self, settings: S, classes: int, built_with: dict[str, Any] | None) -> None:
        super().__init__(settings, classes, built_with)
        self.body: Body | None = None
        if IMPORTED in self.built_with:
            self.body = Body(spec := Imported.model_validate(self.built_with[IMPORTED]))
            self.width, self.input_size = spec.width, max(spec.pixels.framing.size)
        else:
            if "backbone" not in self.built_with:  # A rebuilt model keeps to this revision.
                self.built_with["backbone"] = Backbone.fetch(settings.backbone).model_dump()
            self.backbone = Backbone(**self.built_with["backbone"])
            self.width, self.input_size = self.backbone.width, self.backbone.input_size
        self.summary = SourceSummary(self.width, classes)

    def features(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        """Each image's global feature, on the workspace's device. A backbone's has unit length."""
        if self.body:
            return self.body.features(inputs, workspace)
        pooled = torch.stack(list(self.backbone.pooled(inputs, workspace)))
        return F.normalize(pooled.to(workspace.device, torch.float32))
