"""`l3` for `disentangle`: Ada-GVAE on a token for each role, adapted by optimal transport."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from l3.errors import InvalidDataset
from l3.methods import settings as of
from l3.methods.base import Inputs, Model
from l3.methods.loop import optimise
from l3.methods.rows import Row, Table, map_batches
from l3.nets.ada_gvae import Gaussian, average_shared, pair_rows, prior_kl
from l3.tokens.moments import APPEARANCE, RESOLUTION, SIDE, WIDTH, Floats, tokens_of
from l3.tokens.painting import paint, silhouette
from l3.tokens.roles import ABSENT, Planes, Roles, arranged
from l3.tokens.transport import appearance_maps
from l3.workspace import Workspace

HIDDEN = 192
STUDIED = 4000
"""Images that roles are estimated from. Inputs come in an order that is as good as random."""
TRACED = 200
FEWEST_TRACED = 10
"""The mean of fewer masks would show one image's."""
MAX_LOST = 0.3
"""Of the source's roles, each weighted by how much it varies, that a target may lack."""
CHUNK = 256
NOISE = 0.5
"""In units of each number's resolution."""
DROPOUT = 0.1
TAILS = 20.0
FIRST_LENIENCY = 0.3
"""In standard deviations. It falls to nothing over a share of the training."""
LENIENT_SHARE = 0.3


class StoredRoles(nn.Module):
    """`Roles` in a fixed number of places, of which the spare ones have a share of 0."""

    mean: Tensor
    covariance: Tensor
    share: Tensor

    def __init__(self, places: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(places, WIDTH, dtype=torch.float64))
        self.register_buffer("covariance", torch.eye(WIDTH).double().repeat(places, 1, 1))
        self.register_buffer("share", torch.zeros(places, dtype=torch.float64))

    def read(self) -> Roles:
        return Roles(**{name: value.cpu().numpy().copy() for name, value in self.named_buffers()})

    def write(self, roles: Roles) -> None:
        for name, value in self.named_buffers():
            value[: len(roles.share)] = torch.from_numpy(getattr(roles, name))


class TokenVae(Model[of.TokenVae]):
    input_size = SIDE
    silhouettes: Tensor
    look_matrices: Tensor
    look_offsets: Tensor

    def __init__(
        self, settings: of.TokenVae, classes: int, built_with: dict[str, Any] | None
    ) -> None:
        super().__init__(settings, classes, built_with)
        self.source_roles = StoredRoles(settings.roles)
        self.roles = StoredRoles(settings.roles)
        """As they are in the domain that the model predicts in."""
        self.register_buffer("silhouettes", torch.zeros(settings.roles, SIDE, SIDE))
        looks = len(RESOLUTION[APPEARANCE])
        self.register_buffer("look_matrices", torch.eye(looks).repeat(settings.roles, 1, 1))
        self.register_buffer("look_offsets", torch.zeros(settings.roles, looks))
        self.encoder = _perceptron(settings.roles * WIDTH, 2 * settings.latents)
        self.decoder = _perceptron(settings.latents, settings.roles * WIDTH)

    def fit(self, source: Inputs, supervision: Tensor, workspace: Workspace) -> None:
        scenes = _studied(source, workspace)
        planes = [source.masks(row).coverage(SIDE, SIDE) for row in range(len(scenes[:TRACED]))]
        roles = Roles.discover(scenes, self.settings.roles)
        roles = roles.without_compounds(scenes[:TRACED], planes)
        if not roles.share.any():
            raise InvalidDataset(
                "No part recurs in most of the source's masks, and the method 'l3' learns from "
                "such parts. Look at them with `l3 masks`, or use the method 'l3-paper'."
            )
        self.source_roles.write(roles)
        self.roles.write(roles)
        self._trace(scenes[:TRACED], planes)
        table = Table(self._rows(source, workspace), len(source), workspace)
        resolution = torch.from_numpy(RESOLUTION / self._spread()).float().to(workspace.device)
        # Judged finely from the start, a far-off number passes for an outlier and is never learnt.
        shares = (step / self.settings.steps for step in range(self.settings.steps))
        leniency = (FIRST_LENIENCY * max(0, 1 - share / LENIENT_SHARE) for share in shares)

        def loss(batch: Tensor) -> Tensor:
            tokens, present = table[pair_rows(supervision[batch])]
            # Another domain's masks are a little off, and some of its roles are missing.
            shown = present * (torch.rand_like(present) > DROPOUT)
            noisy = tokens + NOISE * resolution * torch.randn_like(tokens)
            posterior = average_shared(Gaussian.from_head(self.encoder((noisy * shown).flatten(1))))
            decoded = self.decoder(posterior.sample()).view_as(tokens)
            errors = (decoded - tokens) / resolution.clamp_min(next(leniency))
            # A Student t, so that a wrong mask does not take over the latents.
            misfit = (TAILS + 1) / 2 * (errors.square() / TAILS).log1p() * present
            return misfit.sum((1, 2)).mean() + self.settings.beta * prior_kl(posterior)

        optimise(
            self.parameters(),
            loss,
            len(supervision),
            steps=self.settings.steps,
            batch_size=self.settings.batch_size,
            learning_rate=self.settings.learning_rate,
            stage="Training",
            workspace=workspace,
        )

    def adapt(self, target: Inputs, workspace: Workspace) -> None:
        source = self.source_roles.read()
        roles = source.refound(_studied(target, workspace))
        if (
            np.average(roles.share == 0, weights=source.information() + (source.share > 0))
            > MAX_LOST
        ):
            raise InvalidDataset(
                f"The target's masks show {np.count_nonzero(roles.share)} of the "
                f"{np.count_nonzero(source.share)} parts of the source's scenes, and lack some "
                "that matter. "
                "Look at both with `l3 masks`: this method needs the same kind of scene in each."
            )
        self.roles.write(roles)
        matrices, offsets = appearance_maps(roles, source)
        self.look_matrices.copy_(torch.from_numpy(matrices))
        self.look_offsets.copy_(torch.from_numpy(offsets))

    def predict(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        return map_batches(self._means, self._rows(inputs, workspace), workspace)

    def reconstruct(self, inputs: Inputs, workspace: Workspace) -> Tensor:
        def decode(tokens: Tensor, present: Tensor) -> Tensor:
            return self.decoder(self._means(tokens, present)).view_as(tokens)

        source = self.source_roles.read()
        decoded = map_batches(decode, self._rows(inputs, workspace), workspace).numpy()
        used, silhouettes = source.share > 0, self.silhouettes.cpu().numpy()
        scenes = decoded * self._spread() + source.mean
        pictures = [paint(tokens[used], silhouettes[used]) for tokens in scenes]
        return torch.from_numpy(np.stack(pictures)).float()

    def _means(self, tokens: Tensor, present: Tensor) -> Tensor:
        return Gaussian.from_head(self.encoder((tokens * present).flatten(1))).mean

    def _spread(self) -> Floats:
        return np.sqrt(self.source_roles.read().covariance.diagonal(axis1=1, axis2=2))

    def _rows(self, inputs: Inputs, workspace: Workspace) -> Iterator[Row]:
        """Each image's (roles, WIDTH) tokens as the source would show them, standardised, and
        (roles, 1) flags of the roles that it has."""
        source, here, spread = self.source_roles.read(), self.roles.read(), self._spread()
        matrices, offsets = self.look_matrices.cpu().numpy(), self.look_offsets.cpu().numpy()
        remaining = _scenes(inputs, len(inputs), workspace)
        while scenes := list(islice(remaining, CHUNK)):
            tokens, present = arranged(scenes, here.match(scenes))
            tokens[..., APPEARANCE] = np.matvec(matrices, tokens[..., APPEARANCE]) + offsets
            columns = ((tokens - source.mean) / spread, present[..., None])
            yield from zip(*(torch.from_numpy(part).float() for part in columns), strict=True)

    def _trace(self, scenes: list[Floats], planes: list[Planes]) -> None:
        """Keep each role's mean outline, for `reconstruct`."""
        for role, matches in enumerate(self.roles.read().match(scenes).T):
            outlines = [
                silhouette(planes[index][mask], scenes[index][mask])
                for index, mask in enumerate(matches)
                if mask != ABSENT
            ]
            if len(outlines) >= FEWEST_TRACED:
                self.silhouettes[role] = torch.from_numpy(np.mean(outlines, axis=0))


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
