"""Each method's settings. Free of torch."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from l3.data.tables import column_name
from l3.settings import MaskSettings, Settings

Binarisation = Literal["deterministic", "stochastic"]
Share = Annotated[float, Field(ge=0, le=1e12)]
MAX_BATCH_PIXELS = 2**26
TURNS = {"degrees": 360.0, "deg": 360.0, "radians": math.tau, "rad": math.tau, "": None}


class Training(Settings):
    steps: int = Field(3000, ge=1, le=10_000_000, description="Optimiser steps on the source.")
    batch_size: int = Field(64, ge=1, le=4096)
    learning_rate: float = Field(1e-3, gt=0, le=1)


class Decoding(Training):
    keep_decoder: bool = Field(
        False, description="Whether the checkpoint keeps its decoder, which can draw source images."
    )


class AdaGvae(Decoding):
    latents: int = Field(10, ge=3, le=256, description="Latent dimensions.")
    beta: float = Field(1.0, ge=0, description="Weight of the KL term.")
    appearance: tuple[str, ...] = Field(
        ("colour", "color", "background"),
        description="The factors that masks do not show. They are also scored as a group.",
    )


class LabelledVae(Decoding):
    label_weight: float = Field(1000.0, gt=0, description="How hard latents follow their labels.")


class CausalVae(LabelledVae):
    discovery: Literal["deci", "search"] = Field("search", description="How the graph is found.")
    mechanism_steps: int = Field(1500, ge=1, le=10_000_000)


class Backbone(Training):
    backbone: str = Field("facebook/dinov2-small", description="A pretrained model on the hub.")


class Paper(Decoding, MaskSettings):
    ADAPTABLE = MaskSettings.ADAPTABLE | {
        "adapt_steps",
        "adapt_learning_rate",
        "batch_size",
        "align",
    }

    msf: bool = Field(True, description="Whether masks attend to each other.")
    fusion: Literal["mmcf", "reversed", "concatenated", "masks-only"] = "mmcf"
    align: bool = Field(True, description="Without it, Leverage only reconstructs.")
    adapt_steps: int = Field(500, ge=1, le=10_000_000, description="Optimiser steps on the target.")
    adapt_learning_rate: float = Field(5e-4, gt=0, le=1)


class Pixels(Training):
    steps: int = Field(1600, ge=1, le=10_000_000, description="Optimiser steps on the source.")
    batch_size: int = Field(16, ge=1, le=4096, description="Pairs in a step, or images.")


class PixelVae(Pixels, AdaGvae):
    pass


class PixelCausalVae(Pixels, CausalVae):
    batch_size: int = Field(32, ge=1, le=4096)


class BetaVae(PixelVae):
    batch_size: int = Field(32, ge=1, le=4096)
    beta: float = Field(4.0, ge=0, description="Weight of the KL term.")


class Dann(PixelVae):
    domain_weight: float = Field(30.0, ge=0, description="Weight of the discriminator's loss.")


class PassingOff(Pixels):
    ADAPTABLE = frozenset({"adapt_steps", "adapt_learning_rate", "batch_size"})

    adapt_steps: int = Field(
        1000, ge=1, le=10_000_000, description="Optimiser steps on the target."
    )
    adapt_learning_rate: float = Field(5e-5, gt=0, le=1)


class Adda(PassingOff, AdaGvae):
    pass


class PaperVae(AdaGvae, Paper):
    batch_size: int = Field(16, ge=1, le=4096, description="Pairs in a step, or target images.")


class PaperCausalVae(CausalVae, Paper):
    discovery: Literal["deci", "search"] = Field("deci", description="How the graph is found.")
    batch_size: int = Field(32, ge=1, le=4096)


class Tokens(Training, MaskSettings):
    steps: int = Field(4000, ge=1, le=10_000_000, description="Optimiser steps on the source.")
    learning_rate: float = Field(2e-3, gt=0, le=1)
    roles: int = Field(8, ge=1, le=64, description="The most parts that a scene is read as.")


class TokenVae(Tokens, AdaGvae):
    ADAPTABLE = MaskSettings.ADAPTABLE | {"adapt_steps", "adapt_learning_rate"}

    steps: int = Field(24_000, ge=1, le=10_000_000, description="Optimiser steps on the source.")
    latents: int = Field(12, ge=3, le=256, description="Latent dimensions.")
    beta: float = Field(0.3, ge=0, description="Weight of the KL term.")
    adapt_steps: int = Field(500, ge=0, le=10_000_000, description="The most steps on the target.")
    adapt_learning_rate: float = Field(3e-4, gt=0, le=1)


class TokenCausalVae(Tokens, CausalVae):
    pass


class LinearClassifier(Backbone):
    steps: int = Field(300, ge=1, le=10_000_000, description="Optimiser steps on the source.")
    batch_size: int = Field(64, ge=2, le=4096)
    learning_rate: float = Field(5e-4, gt=0, le=1)
    penalty: float = Field(1.0, ge=0, description="Of the probe's weights, against summed loss.")
    finetune: bool = Field(False, description="Whether the backbone learns too. Wants a GPU.")
    backbone_learning_rate: float = Field(1e-5, gt=0, le=1)


class BetweenDomains(Training):
    domain_weight: float = Field(1.0, ge=0, description="Weight of the loss between domains.")


class ToRadius(BetweenDomains):
    radius: float = Field(18.0, gt=0, description="The length that embeddings are drawn to.")


class Aligning(LinearClassifier, BetweenDomains):
    steps: int = Field(500, ge=1, le=10_000_000, description="Optimiser steps on the source.")


class Coral(Aligning):
    domain_weight: float = Field(10.0, ge=0, description="Weight of the loss between domains.")


class Hafn(Aligning, ToRadius):
    domain_weight: float = Field(0.05, ge=0, description="Weight of the loss between domains.")


class Adapting(LinearClassifier):
    ADAPTABLE = frozenset(
        {"adapt_steps", "adapt_learning_rate", "batch_size", "backbone_learning_rate"}
    )

    adapt_steps: int = Field(450, ge=1, le=10_000_000, description="Optimiser steps on the target.")
    adapt_learning_rate: float = Field(3e-4, gt=0, le=1)


class SourceFree(Adapting):
    ADAPTABLE = Adapting.ADAPTABLE | {"class_shares"}

    class_shares: dict[str, Share] | Literal["even"] | None = Field(
        None, description="How common you expect each class to be in the target."
    )


class AddaClassifier(Adapting):
    adapt_learning_rate: float = Field(5e-5, gt=0, le=1)


class Dcdan(LinearClassifier):
    binarisation: Binarisation = "deterministic"
    lambda1: float = Field(0.1, ge=0, description="Weight of the balancing loss.")
    lambda2: float = Field(0.1, ge=0, description="How hard images' weights are kept alike.")
    lambda3: float = Field(0.2, ge=0, description="How hard their sum is kept at 1.")
    class_balance: float = Field(
        10.0, ge=0, description="Of classes as treatments; 0 in the paper."
    )
    weight_steps: int = Field(10, ge=0, le=10_000, description="Of the weights, in each round.")
    weight_learning_rate: float = Field(0.1, gt=0, le=1)


class PaperClassifier(Backbone, Paper):
    steps: int = Field(1000, ge=1, le=10_000_000, description="Optimiser steps on the source.")
    batch_size: int = Field(32, ge=1, le=4096)
    adapt_steps: int = Field(200, ge=1, le=10_000_000, description="Optimiser steps on the target.")
    adapt_learning_rate: float = Field(2e-5, gt=0, le=1)


class TokenClassifier(Backbone, MaskSettings):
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


class Answering(Backbone):
    steps: int = Field(2500, ge=1, le=10_000_000, description="Optimiser steps on the source.")
    batch_size: int = Field(32, ge=1, le=4096, description="Questions in a step.")
    learning_rate: float = Field(2e-3, gt=0, le=1)
    size: Literal["tiny", "small"] = Field("tiny", description="`small` is the published MCAN.")
    counting_only: bool = Field(False, description="Learn and score only counting questions.")

    @model_validator(mode="before")
    @classmethod
    def _published_schedule(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Twelve layers do not train at the tiny model's rate."""
        small = given.get("size") == "small"
        return {"learning_rate": 1e-4, "batch_size": 64, **given} if small else given

    def label_options(self, source: Mapping[str, list[str]] | None) -> dict[str, Any]:
        return {"counting_only": self.counting_only}


class MaskAnswering(Answering, MaskSettings):
    DISTILS = False

    max_masks: int = Field(48, ge=1, le=256, description="The most masks kept for an image.")


class TokenAnswering(MaskAnswering):
    learning_rate: float = Field(3e-3, gt=0, le=1)


class PaperAnswering(MaskAnswering, Paper):
    ADAPTABLE = Paper.ADAPTABLE

    adapt_steps: int = Field(200, ge=1, le=10_000_000, description="Optimiser steps on the target.")
    adapt_learning_rate: float = Field(1e-4, gt=0, le=1)


class Regressing(Training):
    columns: tuple[str, ...] = Field((), description="By default every column of numbers.")
    angles: dict[str, Annotated[float, Field(gt=0)] | None] = Field(
        {}, description="The columns that wrap, as NAME, NAME=degrees, NAME=radians or NAME=TURN."
    )

    @field_validator("columns", mode="before")
    @classmethod
    def _as_tables_name_them(cls, given: Any) -> Any:
        names = given.split(",") if isinstance(given, str) else given
        return [column_name(str(name)) for name in names] if isinstance(names, list) else names

    @field_validator("angles", mode="before")
    @classmethod
    def _with_turns(cls, given: Any) -> Any:
        given = given.split(",") if isinstance(given, str) else given
        if isinstance(given, list | tuple):
            given = dict(str(entry).partition("=")[::2] for entry in given)
        if not isinstance(given, dict):
            return given
        return {
            column_name(str(name)): TURNS.get(str(turn).strip().lower(), turn)
            for name, turn in given.items()
        }

    def label_options(self, source: Mapping[str, list[str]] | None) -> dict[str, Any]:
        return {"columns": tuple(source or self.columns), "angles": self.angles}


class PixelRegressor(Regressing):
    steps: int = Field(4000, ge=1, le=10_000_000, description="Optimiser steps on the source.")
    batch_size: int = Field(32, ge=2, le=4096)
    size: int = Field(64, ge=32, le=512, multiple_of=16, description="Frames are resized to this.")
    recolour: bool = Field(False, description="Whether training sees frames in random colours.")

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.batch_size * self.size**2 > MAX_BATCH_PIXELS:
            raise ValueError(f"batch_size times size squared is over {MAX_BATCH_PIXELS:,}")
        return self


class AligningRegressor(PixelRegressor, BetweenDomains):
    domain_weight: float = Field(0.1, ge=0, description="Weight of the loss between domains.")


class CoralRegressor(AligningRegressor):
    domain_weight: float = Field(1.0, ge=0, description="Weight of the loss between domains.")


class HafnRegressor(AligningRegressor, ToRadius):
    domain_weight: float = Field(0.005, ge=0, description="Weight of the loss between domains.")


class AddaRegressor(PixelRegressor, PassingOff):
    ADAPTABLE = PassingOff.ADAPTABLE


class PaperRegressor(Regressing, LabelledVae, Paper):
    ADAPTABLE = Paper.ADAPTABLE

    batch_size: int = Field(32, ge=1, le=4096)


class TokenRegressor(Tokens, Regressing):
    steps: int = Field(6000, ge=1, le=10_000_000, description="Optimiser steps on the source.")
