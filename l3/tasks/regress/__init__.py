"""`regress` gives numbers for each image. This is its entry, which imports no torch."""

from functools import partial
from typing import TYPE_CHECKING

from l3.core.lazy import lazy_exports
from l3.core.manifest import Manifest
from l3.data.values import read_values
from l3.tasks.entry import BASELINE, Cost, Method, Metric, Output, Task
from l3.tasks.regress import settings
from l3.tasks.regress.scales import Scales
from l3.tasks.regress.settings import RegressSettings
from l3.tasks.samples import Sample, squares

if TYPE_CHECKING:
    from l3.tasks.regress.task import Regress
else:
    __getattr__ = lazy_exports(__name__, task=("Regress",))

# Plug-ins build on these.
__all__ = ["REGRESS", "Regress", "RegressSettings"]

ALIGNING = {
    "ddc": settings.DdcRegressorSettings,
    "dan": settings.DanRegressorSettings,
    "coral": settings.CoralRegressorSettings,
    "dann": settings.DannRegressorSettings,
    "hafn": settings.HafnRegressorSettings,
}

_HERE = "l3.tasks.regress"
_on_pixels = partial(Method, portable=True, cost=Cost(2e-4))

METHODS = {
    BASELINE: _on_pixels(
        settings.PixelRegressorSettings, f"{_HERE}.methods.pixels:PixelRegressor", adapts=False
    ),
    "l3-paper": Method(
        settings.PaperRegressorSettings, "l3.methods.paper.vae:PaperVae", cost=Cost(1e-3)
    ),
    "l3": Method(settings.TokenRegressorSettings, f"{_HERE}.methods.tokens:TokenRegressor"),
    **{
        name: _on_pixels(
            own,
            f"{_HERE}.methods.aligning:AligningRegressor",
            adapts=False,
            trains_with_target=True,
        )
        for name, own in ALIGNING.items()
    },
    "adda": _on_pixels(
        settings.AddaRegressorSettings,
        f"{_HERE}.methods.pixels:PixelRegressor",
        adapts_with_source=True,
        also_adapts=(BASELINE,),
        cost=Cost(7e-4),
    ),
}


class RegressTask(Task):
    def notices(self, manifest: Manifest) -> list[str]:
        angles = manifest.settings.get("angles", {})
        turns = Scales(manifest.labels, angles).turns
        return [
            f"The angle {name} is taken to be in {'degrees' if turns[name] == 360 else 'radians'}."
            for name, turn in angles.items()
            if turn is None
        ]


REGRESS = RegressTask(
    f"{_HERE}.task:Regress",
    read_values,
    METHODS,
    description="Give numbers for each image, such as a pose or a reading.",
    metrics=(
        Metric("nmae", "lower", "The mean error, as a share of each column's range.", plotted=True),
        Metric("mae", "lower", "A column's mean absolute error.", by_column=True),
        Metric("rmse", "lower", "A column's root mean square error."),
    ),
    outputs=(
        Output("evaluate", f"{_HERE}.report:draw_values", ("values.png",), shows_images=False),
    ),
    sample=Sample(squares(lambda square: {"x": square.x / 2, "y": square.y / 2})),
)
