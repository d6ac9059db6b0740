"""This is a VAE on pixels (Locatello et al. 2020), the baseline for tasks that learn latents."""

from typing import Any, TypeVar

from torch import Tensor, nn

from l3.data.inputs import Inputs
from l3.methods.latents.ada_gvae import Gaussian
from l3.methods.latents.objectives import latent_objective
from l3.methods.pixels import conv
from l3.methods.pixels.training import FEATURES, PixelModel, learn_pixel_decoder
from l3.methods.settings import Training
from l3.nets.perceptron import perceptron
from l3.nets.precision import fast_precision
from l3.workspace import Workspace

S = TypeVar("S", bound=Training)


class PixelVae(PixelModel[S]):
    input_size = conv.IMAGE_SIZE

    def __init__(self, settings: S, width: int, built_with: dict[str, Any] | None) -> None:
        super().__init__(settings, width, built_with)
        self.objective = latent_objective(settings, width)
        self.features = nn.Sequential(
            conv.ImageEncoder(), nn.Flatten(), nn.Linear(conv.MAP_VALUES, FEATURES), nn.ReLU()
        )
        self.head = nn.Linear(FEATURES, 2 * self.objective.latents)
        self.decoder = nn.Sequential(
            *perceptron(self.objective.latents, FEATURES, conv.MAP_VALUES),
            nn.ReLU(),
            conv.ImageDecoder(),
        )

    def fit(self, source: Inputs, supervision: Tensor, workspace: Workspace) -> None:
        table = self.table(source, workspace)

        def loss(batch: Tensor) -> Tensor:
            pixels = conv.unit_pixels(*table[self.objective.images(supervision, batch)])
            with fast_precision(workspace.device):
                return self.task_loss(pixels, self.features(pixels), supervision, batch)

        self.train_on(loss, self.objective.count(supervision, len(source)), workspace)

    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        def means(pixels: Tensor) -> Tensor:
            return Gaussian.from_head(self.head(self.features(pixels))).mean

        return self.each_image(means, inputs, workspace)

    @property
    def decoder_parts(self) -> tuple[str, ...]:
        return ("decoder",)

    def learn_decoder(self, inputs: Inputs, workspace: Workspace) -> None:
        learn_pixel_decoder(self, self.decoder, inputs, workspace)

    def decode(self, latents: Tensor) -> Tensor:
        return self.decoder(latents).sigmoid()

    def task_loss(
        self, pixels: Tensor, features: Tensor, supervision: Tensor, batch: Tensor
    ) -> Tensor:
        posterior = Gaussian.from_head(self.head(features))
        latents, penalty = self.objective.learn(posterior, supervision, batch)
        return conv.pixel_loss(self.decoder(latents), pixels) + penalty
