"""This is the base of the models that run their own convolutions on small frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from torch import Tensor, nn

from l3.data.inputs import Inputs
from l3.methods.alignment.adversarial import AddaLoss
from l3.methods.base import Model
from l3.methods.loop import learn, learn_decoder, learn_on_target
from l3.methods.pixels.conv import pixel_loss, unit_pixels
from l3.methods.pixels.settings import PixelAddaSettings
from l3.methods.rows import Row, RowTable, frames, map_batches
from l3.methods.settings import Training
from l3.nets.precision import fast_precision
from l3.resuming import Stateful
from l3.workspace import Workspace

FEATURES = 256
S = TypeVar("S", bound=Training)


class PixelModel(Model[S]):
    """A pixel model has a convolutional encoder, `features`, which ADDA can adapt."""

    features: nn.Sequential
    """This encodes (B, 3, S, S) pixels in [0, 1] as (B, FEATURES)."""

    def train_on(
        self,
        loss: Callable[[Tensor], Tensor],
        count: int,
        workspace: Workspace,
        auxiliary: Iterable[nn.Parameter] = (),
        kept: Sequence[Stateful] = (),
    ) -> None:
        """Train on the source. `auxiliary` parameters learn too, but are no part of the model."""
        norms = [layer for layer in self.features if isinstance(layer, nn.BatchNorm1d)]
        trained, kept = [*self.parameters(), *auxiliary], [*norms, *kept]
        learn(trained, loss, count, self.settings, workspace, whole_batches=bool(norms), kept=kept)

    def adapt_beside(self, target: Inputs, source: Inputs, workspace: Workspace) -> None:
        """Adapt the encoder with ADDA. Both domains are standardised by the source's statistics."""
        settings = self.settings
        assert isinstance(settings, PixelAddaSettings)
        targets, adda = self.table(target, workspace), AddaLoss(FEATURES, workspace.device)
        sources = self.each_image(self.features, source, workspace).to(workspace.device)
        centre, spread = sources.mean(0), sources.var(0).mean().sqrt().clamp_min(1e-6)

        def embed(batch: Tensor) -> Tensor:
            with fast_precision(workspace.device):
                features = self.features(unit_pixels(*targets[batch])).float()
            return (features - centre) / spread

        learn_on_target(
            self.features.parameters(),
            partial(adda, (sources - centre) / spread, embed),
            len(target),
            settings,
            workspace,
            batch_size=2 * settings.batch_size,
            kept=adda.kept,
        )

    def table(self, inputs: Inputs, workspace: Workspace) -> RowTable:
        return RowTable(self._rows(inputs, workspace), len(inputs), workspace)

    def each_image(
        self, function: Callable[[Tensor], Tensor], inputs: Inputs, workspace: Workspace
    ) -> Tensor:
        """Apply `function` to the pixels of every image, in batches."""
        rows = self._rows(inputs, workspace)
        return map_batches(lambda images: function(unit_pixels(images)), rows, workspace)

    def _rows(self, inputs: Inputs, workspace: Workspace) -> Iterator[Row]:
        return ((frame,) for frame in frames(inputs, self.input_size, workspace))


def learn_pixel_decoder(
    model: Model, decoder: nn.Module, inputs: Inputs, workspace: Workspace
) -> None:
    """Fit `decoder` to map the model's latents to pixel logits."""
    latents = model.predict(inputs, workspace)
    rows = zip(latents, frames(inputs, model.input_size, workspace), strict=True)
    table = RowTable(rows, len(inputs), workspace)

    def loss(batch: Tensor) -> Tensor:
        given, images = table[batch]
        with fast_precision(workspace.device):
            return pixel_loss(decoder(given), unit_pixels(images))

    learn_decoder(decoder.parameters(), loss, len(inputs), model.settings, workspace)
