"""This is the method `l3` for tasks that learn latents: a VAE on a token for each role."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from l3.core.privacy import IMAGES_PER_MEAN
from l3.data.inputs import Inputs
from l3.methods.latents.ada_gvae import Gaussian, prior_kl
from l3.methods.latents.objectives import latent_objective
from l3.methods.loop import learn, learn_decoder
from l3.methods.roles.matching import ABSENT, TRUSTED_FROM, Planes
from l3.methods.roles.model import (
    GRAIN,
    RoleModel,
    TokenAugmentation,
    first_planes,
    scenes_of,
    token_mlp,
)
from l3.methods.roles.moments import GEOMETRY, SIDE, WIDTH, Floats
from l3.methods.roles.painting import paint, silhouette
from l3.methods.roles.settings import RoleSettings, TokenVaeSettings
from l3.methods.rows import Row, RowTable, map_batches
from l3.nets.optimiser import optimise
from l3.resuming import Schedule
from l3.workspace import Workspace

FEWEST_DECODED = 3500
"""The token decoder memorises the scenes of a smaller source than this. See docs/results.md."""
SMALL_SOURCE = "small_source"
"""`built_with` has this key if the source had fewer than `FEWEST_DECODED` images."""
OFFSET_ROUNDS = 4
KEPT = 0.5
"""The tuned encoder is blended with this share of the source's.

Tuning has no pairs, so it would otherwise forget some of what they taught.
"""
TAILS = 20.0
FIRST_LENIENCY = 0.3
"""Errors are first measured no more finely than this many standard deviations.

The tolerance falls to zero over `LENIENT_SHARE` of the training.
"""
LENIENT_SHARE = 0.3


class TokenVae(RoleModel[RoleSettings]):
    silhouettes: Tensor
    biases: Tensor

    def __init__(
        self, settings: RoleSettings, width: int, built_with: dict[str, Any] | None
    ) -> None:
        super().__init__(settings, width, built_with)
        self.register_buffer("silhouettes", torch.zeros(settings.roles, SIDE, SIDE))
        self.register_buffer("biases", torch.zeros(settings.roles, WIDTH))
        self.objective = latent_objective(settings, width)
        self.encoder = token_mlp(settings.roles * WIDTH, 2 * self.objective.latents)
        self.decoder = token_mlp(self.objective.latents, settings.roles * WIDTH)
        # Latents that follow labels have no prior, which tuning on the target needs.
        tunes = isinstance(settings, TokenVaeSettings)
        self.source_encoder = copy.deepcopy(self.encoder) if tunes else None

    def fit(self, source: Inputs, supervision: Tensor, workspace: Workspace) -> None:
        self._trace(*self.find_roles(source, workspace))
        if len(source) < FEWEST_DECODED:
            self.built_with[SMALL_SOURCE] = True
        table = RowTable(self._rows(source, workspace), len(source), workspace)
        augment = TokenAugmentation(self.reader.source, workspace.device)
        # Without leniency, a large early error counts as an outlier and is never learnt.
        lenient = LENIENT_SHARE * self.settings.steps
        leniency = Schedule(lambda step: FIRST_LENIENCY * max(0, 1 - step / lenient))

        def loss(batch: Tensor) -> Tensor:
            tokens, present = table[self.objective.images(supervision, batch)]
            posterior = Gaussian.from_head(self.encoder(augment(tokens, present).flatten(1)))
            latents, penalty = self.objective.learn(posterior, supervision, batch)
            decoded = self.decoder(latents).view_as(tokens)
            errors = (decoded - tokens) / augment.resolution.clamp_min(next(leniency))
            return _student_t_loss(errors, present) + penalty

        count = self.objective.count(supervision, len(source))
        trained = [*self.encoder.parameters(), *self.decoder.parameters()]
        learn(trained, loss, count, self.settings, workspace, kept=[leniency])
        if self.source_encoder:
            self.source_encoder.load_state_dict(self.encoder.state_dict())

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        tokens, present, narrow = self.adapt_roles(target, workspace)
        self.biases.zero_()
        if self.source_encoder:
            self.encoder.load_state_dict(self.source_encoder.state_dict())
        # If a dimension is narrow, the decoder's own error there would look like an offset.
        if self._decodes_tokens and len(tokens) >= TRUSTED_FROM and not narrow.any():
            self._remove_biases(tokens, present)
            if isinstance(self.settings, TokenVaeSettings):
                self._tune(tokens - self.biases, present, self.settings, workspace)

    def _tune(
        self, tokens: Tensor, present: Tensor, settings: TokenVaeSettings, workspace: Workspace
    ) -> None:
        """Fit the encoder to the target's masks. The fixed decoder keeps each latent's meaning."""
        resolution = torch.from_numpy(GRAIN / self.reader.source.spread).to(tokens)

        def loss(batch: Tensor) -> Tensor:
            seen, shown = tokens[batch], present[batch]
            noisy = seen + resolution * torch.randn_like(seen)
            posterior = Gaussian.from_head(self.encoder((noisy * shown).flatten(1)))
            errors = (self.decoder(posterior.sample()).view_as(seen) - seen) / resolution
            return _student_t_loss(errors, shown) + settings.beta * prior_kl(posterior)

        optimise(
            self.encoder.parameters(),
            loss,
            len(tokens),
            # It must not outweigh a short training, whose decoder is still rough.
            steps=min(settings.adapt_steps, len(tokens), settings.steps // 16),
            batch_size=2 * settings.batch_size,
            learning_rate=settings.adapt_learning_rate,
            stage="Adapting",
            workspace=workspace,
        )
        assert self.source_encoder
        for tuned, first in zip(
            self.encoder.parameters(), self.source_encoder.parameters(), strict=True
        ):
            tuned.data.lerp_(first, KEPT)

    @torch.no_grad()
    def _remove_biases(self, tokens: Tensor, present: Tensor) -> None:
        """Estimate the offsets in geometry that no scene of the source could explain."""
        known = tokens.where(present > 0, torch.nan)
        for _ in range(OFFSET_ROUNDS):
            moved = tokens - self.biases
            errors = known - self.biases - self.decoder(self._means(moved, present)).view_as(tokens)
            self.biases[:, GEOMETRY] += errors.nanmedian(0).values.nan_to_num()[:, GEOMETRY]

    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        return map_batches(self._means, self._rows(inputs, workspace), workspace)

    @property
    def decoder_parts(self) -> tuple[str, ...]:
        """A large source keeps its token decoder, which adaptation needs.

        It can draw nothing without the silhouettes.
        """
        return ("silhouettes", "decoder") if SMALL_SOURCE in self.built_with else ("silhouettes",)

    @property
    def _decodes_tokens(self) -> bool:
        return self.has_decoder or "decoder" not in self.decoder_parts

    def learn_decoder(self, inputs: Inputs, workspace: Workspace) -> None:
        planes = first_planes(inputs)
        self._trace(list(scenes_of(inputs, len(planes), workspace)), planes)
        if self._decodes_tokens:
            return
        table = RowTable(self._rows(inputs, workspace), len(inputs), workspace)

        def loss(batch: Tensor) -> Tensor:
            tokens, present = table[batch]
            decoded = self.decoder(self._means(tokens, present)).view_as(tokens)
            return _student_t_loss(decoded - tokens, present)

        learn_decoder(self.decoder.parameters(), loss, len(inputs), self.settings, workspace)

    def decode(self, latents: Tensor) -> Tensor:
        source = self.reader.source
        decoded = self.decoder(latents).unflatten(1, (-1, WIDTH)).detach().cpu().numpy()
        used, silhouettes = source.share > 0, self.silhouettes.cpu().numpy()
        scenes = decoded * source.spread + source.mean
        pictures = [paint(tokens[used], silhouettes[used]) for tokens in scenes]
        return torch.from_numpy(np.stack(pictures)).float()

    def _means(self, tokens: Tensor, present: Tensor) -> Tensor:
        return Gaussian.from_head(self.encoder((tokens * present).flatten(1))).mean

    def _rows(self, inputs: Inputs, workspace: Workspace) -> Iterator[Row]:
        for tokens, present in super()._rows(inputs, workspace):
            yield tokens - self.biases.cpu(), present

    def _trace(self, scenes: list[Floats], planes: list[Planes]) -> None:
        """Keep each role's mean outline, for `decode`."""
        for role, matches in enumerate(self.reader.source.match(scenes).T):
            outlines = [
                silhouette(planes[index][mask], scenes[index][mask])
                for index, mask in enumerate(matches)
                if mask != ABSENT
            ]
            if len(outlines) >= IMAGES_PER_MEAN:
                self.silhouettes[role] = torch.from_numpy(np.mean(outlines, axis=0))


def _student_t_loss(errors: Tensor, present: Tensor) -> Tensor:
    """Return a heavy-tailed reconstruction loss, so that a wrong mask does not dominate."""
    return ((TAILS + 1) / 2 * (errors.square() / TAILS).log1p() * present).sum((1, 2)).mean()
