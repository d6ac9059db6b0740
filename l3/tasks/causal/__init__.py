"""`causal` learns factors and the graph among them. This is its entry, which imports no torch."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial

from l3.core.manifest import Manifest
from l3.data.labels import Labels
from l3.tasks.causal import settings
from l3.tasks.causal.concepts import Concepts
from l3.tasks.causal.labels import read_causal_factors
from l3.tasks.entry import BASELINE, Cost, Levels, Method, Metric, Output, Task, Value
from l3.tasks.samples import Sample, squares

_HERE = "l3.tasks.causal"
_share = partial(Metric, is_share=True)

METHODS = {
    BASELINE: Method(
        settings.PixelCausalVaeSettings,
        "l3.methods.pixels.vae:PixelVae",
        adapts=False,
        cost=Cost(7e-4),
    ),
    "l3-paper": Method(
        settings.PaperCausalVaeSettings, "l3.methods.paper.vae:PaperVae", cost=Cost(1e-3)
    ),
    "l3": Method(settings.TokenCausalVaeSettings, "l3.methods.roles.vae:TokenVae"),
}


class CausalTask(Task):
    def check_scorable(self, labels: Labels, source: Levels) -> None:
        labels.check_has(source)

    def check_interventions(self, manifest: Manifest, do: Mapping[str, Value]) -> None:
        Concepts(manifest.labels).settings(do)


CAUSAL = CausalTask(
    f"{_HERE}.task:Causal",
    read_causal_factors,
    METHODS,
    description="Learn a scene's labelled factors, and the causal graph among them.",
    metrics=(
        _share("f1_mic", "higher", "The F1 of `pos_mic` and 1 less `neg_mic`.", plotted=True),
        _share("f1_tic", "higher", "The F1 of `pos_tic` and 1 less `neg_tic`.", plotted=True),
        _share("mic", "higher", "The MIC between each latent and its factor.", plotted=True),
        _share("tic", "higher", "The TIC between each latent and its factor."),
        _share("pos_mic", "higher", "The MIC of effects, as inferred from their causes."),
        _share("pos_tic", "higher", "The TIC of effects, as inferred from their causes."),
        _share("neg_mic", "lower", "The MIC of causes, as inferred from their effects."),
        _share("neg_tic", "lower", "The TIC of causes, as inferred from their effects."),
        Metric("shd", "lower", "The number of edges that are missing, extra or reversed."),
        _share("probe", "higher", "The accuracy of a read-out from the source.", plotted=True),
    ),
    options=("do", "decode"),
    outputs=(
        Output("experiment", f"{_HERE}.report:draw_factors", ("traversals.png",)),
        Output("experiment", f"{_HERE}.report:draw_graphs", ("graph.png",), shows_images=False),
    ),
    # DECI takes thousands of steps, and runs on the CPU whatever the device is.
    sample=Sample(squares(asdict), {"discovery": "search"}),
)
