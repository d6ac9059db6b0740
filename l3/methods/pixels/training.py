"""What the methods that read small frames through their own convolutions share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from l3.data.inputs import Inputs
from l3.methods.alignment.distances import Critic
from l3.methods.base import Model
from l3.methods.loop import learn, learn_decoder
from l3.methods.pixels.conv import pixel_loss, unit_pixels
from l3.methods.pixels.settings import PixelAddaSettings
from l3.methods.rows import Row, Table, frames, map_batches
from l3.methods.settings import Training
from l3.nets.optimiser import optimise
from l3.nets.precision import fast_precision
from l3.resuming import Stateful
from l3.workspace import Workspace

FEATURES = 256
S = TypeVar("S", bound=Training)
A = TypeVar("A", bound=PixelAddaSettings)


class PixelModel(Model[S]):
    features: nn.Sequential
    """(B, 3, S, S) in [0, 1] to (B, FEATURES)."""

    def train_on(
        self,
        loss: Callable[[Tensor], Tensor],
        count: int,
        workspace: Workspace,
        helpers: Iterable[nn.Parameter] = (),
        kept: Sequence[Stateful] = (),
    ) -> None:
        norms = [layer for layer in self.features if isinstance(layer, nn.BatchNorm1d)]
        trained, kept = [*self.parameters(), *helpers], [*norms, *kept]
        learn(trained, loss, count, self.settings, workspace, whole_batches=bool(norms), kept=kept)

    def table(self, inputs: Inputs, workspace: Workspace) -> Table:
        return Table(self._rows(inputs, workspace), len(inputs), workspace)

    def each_image(
        self, function: Callable[[Tensor], Tensor], inputs: Inputs, workspace: Workspace
    ) -> Tensor:
        rows = self._rows(inputs, workspace)
        return map_batches(lambda images: function(unit_pixels(images)), rows, workspace)

    def _rows(self, inputs: Inputs, workspace: Workspace) -> Iterator[Row]:
        return ((frame,) for frame in frames(inputs, self.input_size, workspace))


def learn_to_draw(model: Model, decoder: nn.Module, inputs: Inputs, workspace: Workspace) -> None:
    """Fit `decoder`, from the model's latents to the logits of pixels."""
    latents = model.predict(inputs, workspace)
    rows = zip(latents, frames(inputs, model.input_size, workspace), strict=True)
    table = Table(rows, len(inputs), workspace)

    def loss(batch: Tensor) -> Tensor:
        given, images = table[batch]
        with fast_precision(workspace.device):
            return pixel_loss(decoder(given), unit_pixels(images))

    learn_decoder(decoder.parameters(), loss, len(inputs), model.settings, workspace)


class PixelAdda(PixelModel[A]):
    """Tzeng et al. 2017: the trained encoder learns to pass the target off as the source."""

    def adapt_beside(self, target: Inputs, source: Inputs, workspace: Workspace) -> None:
        targets, critic = self.table(target, workspace), Critic(FEATURES, workspace.device)
        sources = self.each_image(self.features, source, workspace).to(workspace.device)
        centre, spread = sources.mean(0), sources.var(0).mean().sqrt().clamp_min(1e-6)

        def loss(batch: Tensor) -> Tensor:
            with fast_precision(workspace.device):
                features = self.features(unit_pixels(*targets[batch])).float()
            real = (sources[torch.randint(len(source), (len(batch),))] - centre) / spread
            return critic.passing_loss(real, (features - centre) / spread)

        optimise(
            self.features.parameters(),
            loss,
            len(target),
            steps=self.settings.adapt_steps,
            batch_size=2 * self.settings.batch_size,
            learning_rate=self.settings.adapt_learning_rate,
            stage="Adapting",
            kept=critic.kept,
            workspace=workspace,
        )
