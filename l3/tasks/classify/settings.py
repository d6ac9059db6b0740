"""These are the settings of the methods of classification."""

from collections.abc import Mapping
from typing import Annotated, Literal
from unicodedata import normalize

from pydantic import Field

from l3.core.settings import MaskSettings, nearest_hint
from l3.data.labels import LABEL, listed
from l3.errors import InvalidSettings
from l3.methods.alignment.settings import AlignmentSettings, DomainWeight, RadiusSettings
from l3.methods.paper.settings import PaperSettings
from l3.methods.settings import (
    AdaptationSettings,
    AdaptLearningRate,
    AdaptSteps,
    BackboneSettings,
    BatchNormSize,
    BatchSize,
    LearningRate,
    Steps,
)

Binarisation = Literal["deterministic", "stochastic"]
Share = Annotated[float, Field(ge=0, le=1e12)]


class LinearClassifierSettings(BackboneSettings):
    steps: Steps = 300
    batch_size: BatchNormSize = 64
    learning_rate: LearningRate = 5e-4
    penalty: float = Field(
        1.0, ge=0, description="The L2 penalty on the linear probe, against its summed loss."
    )
    finetune: bool = Field(
        False, description="Whether to fine-tune the backbone, which is slow without a GPU."
    )
    backbone_learning_rate: LearningRate = Field(
        1e-5, description="The backbone's peak learning rate, if `finetune` is set."
    )


class AligningClassifierSettings(LinearClassifierSettings, AlignmentSettings):
    steps: Steps = 500


class DdcClassifierSettings(AligningClassifierSettings):
    LOSS = "ddc"


class DanClassifierSettings(AligningClassifierSettings):
    LOSS = "dan"


class DannClassifierSettings(AligningClassifierSettings):
    LOSS = "dann"


class CoralClassifierSettings(AligningClassifierSettings):
    LOSS = "coral"

    domain_weight: DomainWeight = 10.0


class HafnClassifierSettings(AligningClassifierSettings, RadiusSettings):
    domain_weight: DomainWeight = 0.05


class AdaptingClassifierSettings(LinearClassifierSettings, AdaptationSettings):
    ADAPTABLE = frozenset(
        {"adapt_steps", "adapt_learning_rate", "batch_size", "backbone_learning_rate"}
    )

    adapt_steps: AdaptSteps = 450
    adapt_learning_rate: AdaptLearningRate = 3e-4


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
    adapt_learning_rate: AdaptLearningRate = 5e-5


class DcdanSettings(LinearClassifierSettings):
    binarisation: Binarisation = Field(
        "deterministic",
        description="Whether a feature becomes a binary treatment by its sign or at random.",
    )
    lambda1: float = Field(0.1, ge=0, description="The weight of the balancing loss.")
    lambda2: float = Field(
        0.1, ge=0, description="The weight of the penalty on uneven image weights."
    )
    lambda3: float = Field(
        0.2, ge=0, description="The penalty that keeps image weights summing to 1."
    )
    class_balance: float = Field(
        10.0, ge=0, description="The weight of balancing between classes. The paper has 0."
    )
    weight_steps: int = Field(
        10, ge=0, le=10_000, description="The steps on the image weights in each round."
    )
    weight_learning_rate: LearningRate = Field(
        0.1, description="The learning rate of the image weights."
    )


class PaperClassifierSettings(BackboneSettings, PaperSettings):
    steps: Steps = 1000
    batch_size: BatchSize = 32
    adapt_steps: AdaptSteps = 200
    adapt_learning_rate: AdaptLearningRate = 2e-5


class TokenClassifierSettings(BackboneSettings, MaskSettings):
    ADAPTABLE = MaskSettings.ADAPTABLE | {"self_training"}

    steps: Steps = Field(
        300, description="The number of steps that train the attention over masks."
    )
    learning_rate: LearningRate = 1e-2
    use_masks: bool = Field(True, description="Whether to read masks. If false, no segmenter runs.")
    self_training: float | None = Field(
        None,
        ge=0,
        le=1,
        description="The strength of self-training on the target. By default it is chosen from "
        "how well the source's classes cluster and how clearly the target differs.",
    )

    @property
    def needs_masks(self) -> bool:
        return self.use_masks
