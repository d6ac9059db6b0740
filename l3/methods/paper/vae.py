"""This is `l3-paper` with a VAE, as the paper's section 3 and appendix A.2 describe it."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from l3.data.inputs import Inputs
from l3.methods.base import Model
from l3.methods.latents.ada_gvae import Gaussian, kl
from l3.methods.latents.objectives import latent_objective
from l3.methods.latents.settings import AdaGvaeSettings
from l3.methods.loop import learn
from l3.methods.paper.look import FUSED, Look, LookFeatures, mlp
from l3.methods.paper.settings import PaperSettings
from l3.methods.paper.training import LOOK_DECODERS, leverage, with_masks
from l3.methods.pixels.conv import IMAGE_SIZE, ImageDecoder, ImageEncoder, pixel_loss, unit_pixels
from l3.methods.pixels.training import learn_pixel_decoder
from l3.methods.rows import Row, RowTable, frames, map_batches
from l3.nets.precision import fast_precision
from l3.workspace import Workspace


class PaperVae(Model[PaperSettings]):
    """The task module is Ada-GVAE or CausalVAE. As in those, losses are summed over each image."""

    input_size = IMAGE_SIZE

    def __init__(
        self, settings: PaperSettings, width: int, built_with: dict[str, Any] | None
    ) -> None:
        super().__init__(settings, width, built_with)
        self.objective = latent_objective(settings, width)
        latents = self.objective.latents
        self.look = Look(settings, ImageEncoder(), ImageDecoder(), ImageDecoder())
        self.to_latents, self.from_latents = mlp(FUSED, 2 * latents), mlp(latents, FUSED)
        if isinstance(settings, AdaGvaeSettings):
            self.visual_to_latents = nn.Linear(FUSED, 2 * latents)

    def fit(self, source: Inputs, supervision: Tensor, workspace: Workspace) -> None:
        table = RowTable(self._rows(source, workspace), len(source), workspace)

        def loss(batch: Tensor) -> Tensor:
            with fast_precision(workspace.device):
                rows = table[self.objective.images(supervision, batch)]
                pixels, seen, posterior = self._see(*rows)
                latents, penalty = self.objective.learn(posterior, supervision, batch)
                restored = self.from_latents(latents)
                return (
                    self._leverage_loss(pixels, seen)
                    + self.look.mask_errors(seen, restored).sum() / len(pixels)
                    + pixel_loss(self.look.x_vis_dec(restored), pixels)
                    + penalty
                    + self._latent_kl(posterior, seen.visual.detach())
                )

        learn(
            self.parameters(),
            loss,
            self.objective.count(supervision, len(source)),
            self.settings,
            workspace,
        )

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        table = RowTable(self._rows(target, workspace), len(target), workspace)

        def loss(batch: Tensor) -> Tensor:
            with fast_precision(workspace.device):
                pixels, seen, posterior = self._see(*table[batch])
                if not self.settings.align:
                    return pixel_loss(self.look.vis_dec(seen.visual), pixels)
                return self._leverage_loss(pixels, seen) + self._latent_kl(posterior, seen.visual)

        leverage(self, self.look, loss, len(target), workspace)

    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        return map_batches(self._means, self._rows(inputs, workspace), workspace)

    @property
    def decoder_parts(self) -> tuple[str, ...]:
        return ("from_latents", *LOOK_DECODERS)

    def learn_decoder(self, inputs: Inputs, workspace: Workspace) -> None:
        decoder = nn.Sequential(self.from_latents, self.look.x_vis_dec)
        learn_pixel_decoder(self, decoder, inputs, workspace)

    def decode(self, latents: Tensor) -> Tensor:
        return self.look.x_vis_dec(self.from_latents(latents)).sigmoid()

    def _rows(self, inputs: Inputs, workspace: Workspace) -> Iterator[Row]:
        return with_masks(frames(inputs, IMAGE_SIZE, workspace), inputs, self.settings.max_masks)

    def _see(
        self, images: Tensor, planes: Tensor, counts: Tensor
    ) -> tuple[Tensor, LookFeatures, Gaussian]:
        pixels = unit_pixels(images)
        seen = self.look(pixels, planes, counts)
        return pixels, seen, Gaussian.from_head(self.to_latents(seen.final))

    def _means(self, *row: Tensor) -> Tensor:
        return self._see(*row)[2].mean

    def _leverage_loss(self, pixels: Tensor, seen: LookFeatures) -> Tensor:
        """Return the loss of equation 11, which is also two of the three terms of equation 7."""
        anchor = self.look.anchor_errors(seen).sum() / len(pixels)
        return anchor + pixel_loss(self.look.vis_dec(seen.visual), pixels)

    def _latent_kl(self, posterior: Gaussian, visual: Tensor) -> Tensor | float:
        """Return the KL divergence from z, the anchor, to a linear map of v (appendix A.2.1)."""
        if not isinstance(self.settings, AdaGvaeSettings):
            return 0.0
        anchor = Gaussian(posterior.mean.detach(), posterior.log_variance.detach())
        mapped = Gaussian.from_head(self.visual_to_latents(visual.flatten(1)))
        return kl(anchor, mapped).sum(1).mean()
