"""What the methods on a frozen backbone share."""

from typing import Any, TypeVar

from l3.methods import settings as of
from l3.methods.base import Model
from l3.nets.backbone import Backbone

S = TypeVar("S", bound=of.Backbone)


class BackboneModel(Model[S]):
    """Pins the backbone's revision when new, and keeps to it when rebuilt from a checkpoint."""

    def __init__(self, settings: S, classes: int, built_with: dict[str, Any] | None) -> None:
        super().__init__(settings, classes, built_with)
        if built_with is None:
            self.built_with["backbone"] = Backbone.fetch(settings.backbone).model_dump()
        self.backbone = Backbone(**self.built_with["backbone"])
        self.input_size = self.backbone.input_size
