"""`disentangle` learns a latent for each factor. This is its entry, which imports no torch."""

from dataclasses import asdict
from functools import partial

from l3.data.labels import Labels
from l3.errors import InvalidDataset
from l3.methods.roles.settings import TokenVaeSettings
from l3.tasks.disentangle import settings
from l3.tasks.disentangle.labels import read_factors
from l3.tasks.entry import BASELINE, Cost, Levels, Method, Metric, Output, Task
from l3.tasks.samples import Sample, squares

_HERE = "l3.tasks.disentangle"
_PIXEL_VAE = "l3.methods.pixels.vae:PixelVae"
_on_pixels = partial(Method, cost=Cost(7e-4))
_share = partial(Metric, is_share=True, plotted=True)

METHODS = {
    BASELINE: _on_pixels(settings.PixelVaeSettings, _PIXEL_VAE, adapts=False),
    "l3-paper": Method(settings.PaperVaeSettings, "l3.methods.paper.vae:PaperVae", cost=Cost(1e-3)),
    "l3": Method(TokenVaeSettings, "l3.methods.roles.vae:TokenVae"),
    "beta-vae": _on_pixels(
        settings.BetaVaeSettings, f"{_HERE}.methods.beta_vae:BetaVae", starts_afresh=True
    ),
    "dann": _on_pixels(
        settings.VaeDannSettings,
        f"{_HERE}.methods.dann:DannVae",
        adapts=False,
        trains_with_target=True,
    ),
    "adda": _on_pixels(
        settings.VaeAddaSettings,
        _PIXEL_VAE,
        adapts_with_source=True,
        also_adapts=(BASELINE,),
    ),
}


class DisentangleTask(Task):
    def check_check_set(self, labels: Labels, source: Levels) -> None:
        if not source:
            raise InvalidDataset("The source had no factors, so the model has none to read out.")
        labels.check_has(source)


DISENTANGLE = DisentangleTask(
    f"{_HERE}.task:Disentangle",
    read_factors,
    METHODS,
    description="Learn latents that each follow one factor of a scene, such as size or colour.",
    metrics=(
        _share("mig", "higher", "The mutual information gap."),
        _share("dci", "higher", "DCI's disentanglement."),
        _share("factor_vae", "higher", "The FactorVAE score."),
        _share("probe", "higher", "The accuracy of a read-out that was fitted on the source."),
    ),
    options=("decode",),
    outputs=(Output("experiment", f"{_HERE}.report:draw_latents", ("traversals.png",)),),
    sample=Sample(squares(asdict)),
)
