"""`l3-paper`: Look, Learn and Leverage as its section 3 and appendix A.2 describe it."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l3.methods import settings as of
from l3.methods.base import Inputs, Model
from l3.methods.classifier import Classifier
from l3.methods.loop import learn, learn_decoder, optimise
from l3.methods.pixels import learn_to_draw
from l3.methods.relations import relations_of
from l3.methods.rows import Row, Table, frames, map_batches
from l3.nets.ada_gvae import Gaussian, kl
from l3.nets.conv import IMAGE_SIZE, ImageDecoder, ImageEncoder, pixel_loss, unit_pixels
from l3.nets.look import CELLS, FUSED, MASK_SIZE, WIDTH, Look, Seen, mlp
from l3.nets.precision import fast_precision
from l3.workspace import Workspace

LOOK_DECODERS = tuple(
    f"look.{name}" for name in ("vis_dec", "x_vis_dec", "seg_dec", "x_seg_slots", "x_seg_dec")
)


class PaperVae(Model[of.Paper]):
    """Ada-GVAE or CausalVAE as the task module. Distances are summed over an image, as in those."""

    input_size = IMAGE_SIZE

    def __init__(self, settings: of.Paper, width: int, built_with: dict[str, Any] | None) -> None:
        super().__init__(settings, width, built_with)
        self.relations = relations_of(settings, width)
        latents = self.relations.latents
        self.look = Look(settings, ImageEncoder(), ImageDecoder(), ImageDecoder())
        self.to_latents, self.from_latents = mlp(FUSED, 2 * latents), mlp(latents, FUSED)
        if isinstance(settings, of.AdaGvae):
            self.visual_to_latents = nn.Linear(FUSED, 2 * latents)

    def fit(self, source: Inputs, supervision: Tensor, workspace: Workspace) -> None:
        table = Table(self._rows(source, workspace), len(source), workspace)

        def loss(batch: Tensor) -> Tensor:
            with fast_precision(workspace.device):
                rows = table[self.relations.images(supervision, batch)]
                pixels, seen, posterior = self._see(*rows)
                latents, penalty = self.relations.learn(posterior, supervision, batch)
                restored = self.from_latents(latents)
                return (
                    self._leverage_loss(pixels, seen)
                    + self.look.mask_errors(seen, restored).sum() / len(pixels)
                    + pixel_loss(self.look.x_vis_dec(restored), pixels)
                    + penalty
                    + self._latent_gap(posterior, seen.visual.detach())
                )

        learn(
            self.parameters(),
            loss,
            self.relations.count(supervision, len(source)),
            self.settings,
            workspace,
        )

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        table = Table(self._rows(target, workspace), len(target), workspace)

        def loss(batch: Tensor) -> Tensor:
            with fast_precision(workspace.device):
                pixels, seen, posterior = self._see(*table[batch])
                if not self.settings.align:
                    return pixel_loss(self.look.vis_dec(seen.visual), pixels)
                return self._leverage_loss(pixels, seen) + self._latent_gap(posterior, seen.visual)

        leverage(self, self.look, loss, len(target), workspace)

    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        return map_batches(self._means, self._rows(inputs, workspace), workspace)

    @property
    def decoder_parts(self) -> tuple[str, ...]:
        return ("from_latents", *LOOK_DECODERS)

    def learn_decoder(self, inputs: Inputs, workspace: Workspace) -> None:
        decoder = nn.Sequential(self.from_latents, self.look.x_vis_dec)
        learn_to_draw(self, decoder, inputs, workspace)

    def decode(self, latents: Tensor) -> Tensor:
        return self.look.x_vis_dec(self.from_latents(latents)).sigmoid()

    def _rows(self, inputs: Inputs, workspace: Workspace) -> Iterator[Row]:
        return with_masks(frames(inputs, IMAGE_SIZE, workspace), inputs, self.settings.max_masks)

    def _see(self, images: Tensor, planes: Tensor, counts: Tensor) -> tuple[Tensor, Seen, Gaussian]:
        pixels = unit_pixels(images)
        seen = self.look(pixels, planes, counts)
        return pixels, seen, Gaussian.from_head(self.to_latents(seen.final))

    def _means(self, *row: Tensor) -> Tensor:
        return self._see(*row)[2].mean

    def _leverage_loss(self, pixels: Tensor, seen: Seen) -> Tensor:
        """Equation 11, which is also two of the three terms of equation 7."""
        anchor = self.look.anchor_errors(seen).sum() / len(pixels)
        return anchor + pixel_loss(self.look.vis_dec(seen.visual), pixels)

    def _latent_gap(self, posterior: Gaussian, visual: Tensor) -> Tensor | float:
        """Appendix A.2.1: the KL divergence from z, the anchor, to a linear map of v."""
        if not isinstance(self.settings, of.AdaGvae):
            return 0.0
        anchor = Gaussian(posterior.mean.detach(), posterior.log_variance.detach())
        mapped = Gaussian.from_head(self.visual_to_latents(visual.flatten(1)))
        return kl(anchor, mapped).sum(1).mean()


class PaperClassifier(Classifier[of.PaperClassifier]):
    """Backbone features are the raw input, and a feed-forward network gives â, as in A.2.3.

    Distances are averaged, since their sums would drown the classes' cross-entropy.
    """

    def __init__(
        self, settings: of.PaperClassifier, classes: int, built_with: dict[str, Any] | None
    ) -> None:
        super().__init__(settings, classes, built_with)
        raw = self.backbone.width + self.backbone.patch_width
        self.look = Look(settings, mlp(raw, WIDTH), mlp(WIDTH, raw), mlp(WIDTH, raw))
        self.feed_forward = mlp(FUSED, FUSED)
        self.head = nn.Linear(FUSED, classes)

    def fit(self, source: Inputs, supervision: Tensor, workspace: Workspace) -> None:
        table = Table(self._rows(source, workspace), len(source), workspace)

        def loss(batch: Tensor) -> Tensor:
            with fast_precision(workspace.device):
                raw, seen = self._see(*table[batch])
                restored = self.feed_forward(seen.final)
                classes = F.cross_entropy(self.head(restored), supervision[batch].to(raw.device))
                return feature_learning_loss(self.look, raw, seen, restored) + classes

        learn(self.parameters(), loss, len(source), self.settings, workspace)
        self.summary.fit(self.features(source, workspace), supervision)

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        table = Table(self._rows(target, workspace), len(target), workspace)

        def loss(batch: Tensor) -> Tensor:
            with fast_precision(workspace.device):
                raw, seen = self._see(*table[batch])
                return feature_leverage_loss(self.look, raw, seen, self.settings.align)

        leverage(self, self.look, loss, len(target), workspace)

    @property
    def decoder_parts(self) -> tuple[str, ...]:
        return LOOK_DECODERS

    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        def logits(*row: Tensor) -> Tensor:
            return self.head(self.feed_forward(self._see(*row)[1].final))

        return map_batches(logits, self._rows(inputs, workspace), workspace)

    def _rows(self, inputs: Inputs, workspace: Workspace) -> Iterator[Row]:
        cells = (self._cells(*features) for features in self.backbone.features(inputs, workspace))
        return with_masks(cells, inputs, self.settings.max_masks)

    def _cells(self, pooled: Tensor, patches: Tensor) -> Tensor:
        """A 4 by 4 map of patch features, with the global feature beside each."""
        grid = patches.float().T.unflatten(1, (self.backbone.grid, -1))
        cells = F.adaptive_avg_pool2d(grid, int(CELLS**0.5)).flatten(1).T
        parts = (cells, pooled.float().expand(CELLS, -1))
        return torch.cat([F.layer_norm(part, part.shape[1:]) for part in parts], dim=1).half()

    def _see(self, cells: Tensor, planes: Tensor, counts: Tensor) -> tuple[Tensor, Seen]:
        raw = cells.float()
        return raw, self.look(raw, planes, counts)


def feature_leverage_loss(look: Look, raw: Tensor, seen: Seen, align: bool = True) -> Tensor:
    """Equation 11, where the raw input is features."""
    own = F.mse_loss(look.vis_dec(seen.visual), raw)
    return _mean(look.anchor_errors(seen)) + own if align else own


def feature_learning_loss(look: Look, raw: Tensor, seen: Seen, restored: Tensor) -> Tensor:
    """Equation 9 there, but for the task's own loss."""
    crossed = look.x_vis_dec(restored.view_as(seen.visual))
    masks = _mean(look.mask_errors(seen, restored))
    return feature_leverage_loss(look, raw, seen) + masks + F.mse_loss(crossed, raw)


def with_masks(visuals: Iterator[Tensor], inputs: Inputs, slots: int) -> Iterator[Row]:
    """Beside each raw input, its masks padded to `slots` planes, and how many there are."""
    for index, visual in enumerate(visuals):
        masks = torch.from_numpy(inputs.masks(index).largest(slots).coverage(MASK_SIZE, MASK_SIZE))
        planes = torch.zeros(slots, MASK_SIZE, MASK_SIZE, dtype=torch.uint8)
        planes[: len(masks)] = (masks * 255).round()
        yield visual, planes, torch.tensor(len(masks))


def _mean(errors: Tensor) -> Tensor:
    """Zero for a batch that has no masks."""
    return errors.sum() / max(errors.numel(), 1)


def leverage(
    model: Model, look: Look, loss: Callable[[Tensor], Tensor], count: int, workspace: Workspace
) -> None:
    settings: of.Paper = model.settings
    if not model.has_decoder:
        # VisDec learns the target first, or its random weights would drag VisEnc away.
        learn_decoder(look.vis_dec.parameters(), loss, count, settings, workspace)
    optimise(
        look.leveraged(),
        loss,
        count,
        steps=settings.adapt_steps,
        batch_size=settings.batch_size,
        learning_rate=settings.adapt_learning_rate,
        stage="Adapting",
        workspace=workspace,
    )
