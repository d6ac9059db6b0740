"""`l3` for `disentangle` and `causal`: a VAE on a token for each role."""

import copy
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from l3.errors import InvalidDataset
from l3.methods import settings as of
from l3.methods.base import Inputs, Model
from l3.methods.loop import learn, optimise
from l3.methods.relations import relations_of
from l3.methods.role_reader import RoleReader
from l3.methods.rows import Row, Table, map_batches
from l3.nets.ada_gvae import Gaussian, prior_kl
from l3.tokens.moments import COLOUR, GEOMETRY, RESOLUTION, SIDE, WIDTH, Floats, tokens_of
from l3.tokens.painting import paint, silhouette
from l3.tokens.roles import ABSENT, TRUSTED_FROM, Planes
from l3.workspace import Workspace

HIDDEN = 192
STUDIED = 4000
"""Images that roles are estimated from. Inputs come in an order that is as good as random."""
TRACED = 200
FEWEST_TRACED = 10
"""The mean of fewer masks would show one image's."""
CHUNK = 256
GRAIN = np.array([0.005] * 2 + [0.035] * 3 + [0.05] + [0.06] * 6 + [0.015] * 3 + [0.06])
"""For each number of a token: the noise added to it, and how finely it is reconstructed."""
SHADING = 0.12
"""Spread of a random gain on each part's colour, since lamps differ between domains."""
OFFSET_ROUNDS = 4
MOVING = 3
"""In units of resolution: the spread of a number that clearly varies."""
NARROW = 0.5
"""Of the source's spread."""
KEPT = 0.5
"""Of the source's encoder. Tuned without pairs, it would forget some of what they taught."""
DROPOUT = 0.1
TAILS = 20.0
FIRST_LENIENCY = 0.3
"""In standard deviations. It falls to nothing over a share of the training."""
LENIENT_SHARE = 0.3


class TokenVae(Model[of.Tokens]):
    input_size = SIDE
    silhouettes: Tensor
    biases: Tensor

    def __init__(self, settings: of.Tokens, width: int, built_with: dict[str, Any] | None) -> None:
        super().__init__(settings, width, built_with)
        self.reader = RoleReader(settings.roles)
        self.register_buffer("silhouettes", torch.zeros(settings.roles, SIDE, SIDE))
        self.register_buffer("biases", torch.zeros(settings.roles, WIDTH))
        self.relations = relations_of(settings, width)
        self.encoder = _perceptron(settings.roles * WIDTH, 2 * self.relations.latents)
        self.decoder = _perceptron(self.relations.latents, settings.roles * WIDTH)
        # Latents that follow labels have no prior, which tuning on the target needs.
        tunes = isinstance(settings, of.TokenVae)
        self.source_encoder = copy.deepcopy(self.encoder) if tunes else None

    def fit(self, source: Inputs, supervision: Tensor, workspace: Workspace) -> None:
        scenes = _studied(source, workspace)
        planes = [source.masks(row).coverage(SIDE, SIDE) for row in range(len(scenes[:TRACED]))]
        self.reader.fit(scenes, planes)
        self._trace(scenes[:TRACED], planes)
        table = Table(self._rows(source, workspace), len(source), workspace)
        roles = self.reader.source
        resolution, black = (
            torch.from_numpy(values / roles.spread).float().to(workspace.device)
            for values in (GRAIN, -roles.mean)
        )
        # Judged finely from the start, a far-off number passes for an outlier and is never learnt.
        shares = (step / self.settings.steps for step in range(self.settings.steps))
        leniency = (FIRST_LENIENCY * max(0, 1 - share / LENIENT_SHARE) for share in shares)

        def loss(batch: Tensor) -> Tensor:
            tokens, present = table[self.relations.images(supervision, batch)]
            # Another domain's masks are a little off, and some of its roles are missing.
            shown = present * (torch.rand_like(present) > DROPOUT)
            noisy = tokens + resolution * torch.randn_like(tokens)
            noisy[..., COLOUR] += (
                SHADING * torch.randn_like(present) * (tokens - black)[..., COLOUR]
            )
            posterior = Gaussian.from_head(self.encoder((noisy * shown).flatten(1)))
            latents, penalty = self.relations.learn(posterior, supervision, batch)
            decoded = self.decoder(latents).view_as(tokens)
            errors = (decoded - tokens) / resolution.clamp_min(next(leniency))
            return _misfit(errors, present) + penalty

        count = self.relations.count(supervision, len(source))
        trained = [*self.encoder.parameters(), *self.decoder.parameters()]
        learn(trained, loss, count, self.settings, workspace)
        if self.source_encoder:
            self.source_encoder.load_state_dict(self.encoder.state_dict())

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        scenes = _studied(target, workspace)
        self.reader.adapt(scenes)
        self.biases.zero_()
        if self.source_encoder:
            self.encoder.load_state_dict(self.source_encoder.state_dict())
        tokens, present = (part.to(workspace.device) for part in self.reader(scenes))
        narrow = self._narrow(tokens, present)
        if 2 * narrow.sum() > len(narrow):
            # Such as frames of one object: what looks like the domain may be only that scene.
            self.reader.reset()
        # Where one number is narrow, the decoder's own error there would pass for an offset.
        elif len(scenes) >= TRUSTED_FROM and not narrow.any():
            self._remove_biases(tokens, present)
            if isinstance(self.settings, of.TokenVae):
                self._tune(tokens - self.biases, present, self.settings, workspace)

    def _narrow(self, tokens: Tensor, present: Tensor) -> NDArray[np.bool_]:
        """For each number of geometry that varies in the source: whether it varies much less."""
        source = self.reader.source
        moving = (source.spread > MOVING * RESOLUTION) & (source.share > 0)[:, None]
        known = tokens.where(present > 0, torch.nan)
        variances = (known - known.nanmean(0)).square().nanmean(0).cpu().numpy()
        return variances[:, GEOMETRY][moving[:, GEOMETRY]] < NARROW**2

    def _tune(
        self, tokens: Tensor, present: Tensor, settings: of.TokenVae, workspace: Workspace
    ) -> None:
        """Fit the encoder to the target's masks. The fixed decoder keeps each latent's meaning."""
        resolution = torch.from_numpy(GRAIN / self.reader.source.spread).to(tokens)

        def loss(batch: Tensor) -> Tensor:
            seen, shown = tokens[batch], present[batch]
            noisy = seen + resolution * torch.randn_like(seen)
            posterior = Gaussian.from_head(self.encoder((noisy * shown).flatten(1)))
            errors = (self.decoder(posterior.sample()).view_as(seen) - seen) / resolution
            return _misfit(errors, shown) + settings.beta * prior_kl(posterior)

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
        """Take off the offsets in geometry that no scene of the source could explain."""
        known = tokens.where(present > 0, torch.nan)
        for _ in range(OFFSET_ROUNDS):
            moved = tokens - self.biases
            errors = known - self.biases - self.decoder(self._means(moved, present)).view_as(tokens)
            self.biases[:, GEOMETRY] += errors.nanmedian(0).values.nan_to_num()[:, GEOMETRY]

    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        return map_batches(self._means, self._rows(inputs, workspace), workspace)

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
        remaining = _scenes(inputs, len(inputs), workspace)
        while scenes := list(islice(remaining, CHUNK)):
            tokens, present = self.reader(scenes)
            yield from zip(tokens - self.biases.cpu(), present, strict=True)

    def _trace(self, scenes: list[Floats], planes: list[Planes]) -> None:
        """Keep each role's mean outline, for `decode`."""
        for role, matches in enumerate(self.reader.source.match(scenes).T):
            outlines = [
                silhouette(planes[index][mask], scenes[index][mask])
                for index, mask in enumerate(matches)
                if mask != ABSENT
            ]
            if len(outlines) >= FEWEST_TRACED:
                self.silhouettes[role] = torch.from_numpy(np.mean(outlines, axis=0))


def _misfit(errors: Tensor, present: Tensor) -> Tensor:
    """A Student t, so that a wrong mask does not take over the latents."""
    return ((TAILS + 1) / 2 * (errors.square() / TAILS).log1p() * present).sum((1, 2)).mean()


def _perceptron(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, HIDDEN),
        nn.SiLU(),
        nn.Linear(HIDDEN, HIDDEN),
        nn.SiLU(),
        nn.Linear(HIDDEN, outputs),
    )


def _scenes(inputs: Inputs, count: int, workspace: Workspace) -> Iterator[Floats]:
    for index in range(count):
        yield tokens_of(inputs.image(index), inputs.masks(index))
        workspace.progress("Reading tokens", index + 1, count)


def _studied(inputs: Inputs, workspace: Workspace) -> list[Floats]:
    scenes = list(_scenes(inputs, min(len(inputs), STUDIED), workspace))
    if not any(map(len, scenes)):
        raise InvalidDataset(
            "No image of this dataset has any mask, and the method 'l3' learns from masks alone. "
            "Look at them with `l3 masks`."
        )
    return scenes
