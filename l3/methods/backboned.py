"""What the methods on a frozen backbone share."""

from typing import Any, TypeVar

from l3.methods import settings as of
from l3.methods.base import Model
from l3.nets.backbone import Backbone

S = TypeVar("S", bound=of.Backbone)


class BackboneModel(Model[S]):
    def __init__(self, settings: S, classes: int, built_with: dict[str, Any] | None) -> None:
        super().__init__(settings, classes, built_with)
        self.backbone = pinned_backbone(settings, self.built_with)
        self.input_size = self.backbone.input_size


def pinned_backbone(settings: of.Backbone, built_with: dict[str, Any]) -> Backbone:
    """A new model pins the revision in `built_with`, and one that is rebuilt keeps to it."""
    if "backbone" not in built_with:
        built_with["backbone"] = Backbone.fetch(settings.backbone).model_dump()
    return Backbone(**built_with["backbone"])
