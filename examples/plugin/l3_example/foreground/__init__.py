"""The entry of `foreground`, a task that marks the pixels of the object. It imports no torch."""

from pydantic import Field

from l3.catalog import Method, Metric, Output, Task
from l3.core.settings import Settings
from l3.data.dataset import Dataset
from l3.data.labels import Labels, annotated
from l3.errors import InvalidDataset
from l3.tasks.samples import Sample, squares

SIDE = 32
"""Labels and predictions are maps with this many cells along each side."""


class ColourSettings(Settings):
    ridge: float = Field(0.01, gt=0, description="The penalty on the weights.")


def read_objects(dataset: Dataset, *, training: bool) -> Labels:
    """Take the smallest mask that an image brings as its object. Each is read when it is needed."""
    if not dataset.has_own_masks:
        raise InvalidDataset("`foreground` needs a mask for each image, in a folder named masks.")

    def read(row: int) -> object:
        return dataset.own_masks(row).coverage(SIDE, SIDE)[-1] >= 0.5

    return annotated(dataset, range(len(dataset)), read)


_MODEL = "l3_example.foreground.model:ColourModel"

FOREGROUND = Task(
    "l3_example.foreground.task:Foreground",
    read_objects,
    {
        "source-only": Method(ColourSettings, _MODEL, adapts=False, portable=True),
        "centred": Method(ColourSettings, _MODEL, portable=True),
    },
    default_method="centred",
    description="Mark the pixels of each image's object.",
    metrics=(Metric("overlap", "higher", "The mean IoU.", is_share=True, plotted=True),),
    outputs=(
        Output(
            "evaluate",
            "l3_example.foreground.report:draw_overlaps",
            ("overlaps.png",),
            shows_images=False,
        ),
        Output("experiment", "l3_example.foreground.report:draw_objects", ("objects.png",)),
    ),
    sample=Sample(squares(lambda square: {})),  # The squares' masks are the only labels it needs.
)
