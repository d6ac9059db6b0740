"""These are the settings of the methods of classification."""

from collections.abc import Mapping
from typing import Annotated, Literal
from unicodedata import normalize

from pydantic import Field

from l3.core.settings import MaskSettings, nearest_hint
from l3.data.labels import LABEL, listed
from l3.errors import InvalidSettings
from l3.methods.alignment.settings import AlignmentSettings, RadiusSettings
from l3.methods.paper.settings import PaperSettings
from l3.methods.settings import BackboneSettings

Binarisation = Literal["deterministic", "stochastic"]
Share = Annotated[float, Field(ge=0, le=1e12)]


class LinearClassifierSettings(BackboneSettings):
    steps: int = Field(300, ge=1, le=10_000_000, description="Optimiser steps on the source.")
    batch_size: int = Field(64, ge=2, le=4096)
    learning_rate: float = Field(5e-4, gt=0, le=1)
    penalty: float = Field(1.0, ge=0, description="Of the probe's weights, against summed loss.")
    finetune: bool = Field(False, description="Whether the backbone learns too. Wants a GPU.")
    backbone_learning_rate: float = Field(1e-5, gt=0, le=1)


class AligningClassifierSettings(LinearClassifierSettings, AlignmentSettings):
    steps: int = Field(500, ge=1, le=10_000_000, description="Optimiser steps on the source.")


class CoralClassifierSettings(AligningClassifierSettings):
    domain_weight: float = Field(10.0, ge=0, description="Weight of the loss between domains.")


class HafnClassifierSettings(AligningClassifierSettings, RadiusSettings):
    domain_weight: float = Field(0.05, ge=0, description="Weight of the loss between domains.")


class AdaptingClassifierSettings(LinearClassifierSettings):
    ADAPTABLE = frozenset(
        {"adapt_steps", "adapt_learning_rate", "batch_size", "backbone_learning_rate"}
    )

    adapt_steps: int = Field(450, ge=1, le=10_000_000, description="Optimiser steps on the target.")
    adapt_learning_rate: float = Field(3e-4, gt=0, le=1)


class SourceFreeSettings(AdaptingClassifierSettings):
    ADAPTABLE = AdaptingClassifierSettings.ADAPTABLE | {"class_shares"}
    PER_TARGET = frozenset({"class_shares"})

    class_shares: dict[str, Share] | Literal["even"] | None = Field(
        None, description="How common you expect each class to be in the target."
    )

    def expected_shares(self, levels: Mapping[str, list[str]]) -> list[float] | None:
        names, given = levels[LABEL], self.class_shares
        if given is None:
            return None
        if given == "even":
            return [1 / len(names)] * len(names)
        given = {normalize("NFC", name.strip()): share for name, share in given.items()}
        for name in given.keys() - set(names):
            raise InvalidSettings(f"The model has no class {name!r}.{nearest_hint(name, names)}")
        if lacking := [name for name in names if name not in given]:
            raise InvalidSettings(
                f"`class_shares` lacks {listed(lacking)}. Give every class a share, 0 if it is "
                "absent."
            )
        if not (total := sum(given.values())):
            raise InvalidSettings("Every one of `class_shares` is 0. Give some class a share.")
        return [given[name] / total for name in names]


class AddaClassifierSettings(AdaptingClassifierSettings):
    adapt_learning_rate: float = Field(5e-5, gt=0, le=1)


class DcdanSettings(LinearClassifierSettings):
    binarisation: Binarisation = "deterministic"
    lambda1: float = Field(0.1, ge=0, description="Weight of the balancing loss.")
    lambda2: float = Field(0.1, ge=0, description="How hard images' weights are kept alike.")
    lambda3: float = Field(0.2, ge=0, description="How hard their sum is kept at 1.")
    class_balance: float = Field(
        10.0, ge=0, description="Of classes as treatments; 0 in the paper."
    )
    weight_steps: int = Field(10, ge=0, le=10_000, description="Of the weights, in each round.")
    weight_learning_rate: float = Field(0.1, gt=0, le=1)


class PaperClassifierSettings(BackboneSettings, PaperSettings):
    steps: int = Field(1000, ge=1, le=10_000_000, description="Optimiser steps on the source.")
    batch_size: int = Field(32, ge=1, le=4096)
    adapt_steps: int = Field(200, ge=1, le=10_000_000, description="Optimiser steps on the target.")
    adapt_learning_rate: float = Field(2e-5, gt=0, le=1)


class TokenClassifierSettings(BackboneSettings, MaskSettings):
    ADAPTABLE = MaskSettings.ADAPTABLE | {"self_training"}

    steps: int = Field(300, ge=1, le=10_000_000, description="Steps of the attention over masks.")
    learning_rate: float = Field(1e-2, gt=0, le=1)
    use_masks: bool = Field(True, description="Without masks, no segmenter runs.")
    self_training: float | None = Field(
        None,
        ge=0,
        le=1,
        description="How far classes follow the target's images. By default it is chosen from "
        "how well the source's classes cluster and how clearly the target differs.",
    )

    @property
    def needs_masks(self) -> bool:
        return self.use_masks
