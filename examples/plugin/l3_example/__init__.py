"""What l3 is told of a method and a task. The API imports this too, so it must not import torch."""

from pydantic import Field

from l3.catalog import Method, Task
from l3.data.values import read_values
from l3.tasks.regress.settings import PixelRegressorSettings, RegressSettings


class MeanColourSettings(RegressSettings):
    grid: int = Field(4, ge=1, le=32, description="Cells along each side of the image.")


MEAN_COLOUR = Method(MeanColourSettings, "l3_example.models:MeanColour")

RANK = Task(
    "l3_example.models:Rank",
    read_values,
    {
        "source-only": Method(
            PixelRegressorSettings, "l3.tasks.regress.methods.pixels:PixelRegressor", adapts=False
        ),
        "mean-colour": MEAN_COLOUR,
    },
    default_method="mean-colour",
)
