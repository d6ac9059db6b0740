"""These entries declare a method and a task. The API imports them, so they import no torch."""

from dataclasses import replace

from pydantic import Field

from l3.catalog import Method, Metric
from l3.tasks.regress import REGRESS, RegressSettings


class MeanColourSettings(RegressSettings):
    grid: int = Field(4, ge=1, le=32, description="Cells along each side of the image.")


MEAN_COLOUR = Method(MeanColourSettings, "l3_example.models:MeanColour")

RANK = replace(
    REGRESS,
    module="l3_example.models:Rank",
    methods={"source-only": REGRESS.methods["source-only"], "mean-colour": MEAN_COLOUR},
    default_method="mean-colour",
    description="Give numbers for each image, and put the images in order.",
    metrics=(*REGRESS.metrics, Metric("spearman", "higher", "The least rank correlation.")),
)
