"""What the methods that learn from a token for each role share."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from l3.data.inputs import Inputs
from l3.errors import InvalidDataset
from l3.methods.base import Model
from l3.methods.roles.matching import Planes, Roles
from l3.methods.roles.moments import COLOUR, GEOMETRY, RESOLUTION, SIDE, Floats, tokens_of
from l3.methods.roles.reader import RoleReader
from l3.methods.roles.settings import RoleSettings
from l3.methods.rows import Row
from l3.nets.perceptron import perceptron
from l3.workspace import Workspace

HIDDEN = 192
MAX_ROLE_IMAGES = 4000
"""Images that roles are estimated from. Inputs come in an order that is as good as random."""
SILHOUETTE_IMAGES = 200
CHUNK = 256
GRAIN = np.array([0.005] * 2 + [0.035] * 3 + [0.05] + [0.06] * 6 + [0.015] * 3 + [0.06])
"""For each number of a token: the noise added to it, and how finely it is reconstructed."""
SHADING = 0.12
"""Spread of a random gain on each part's colour, since lamps differ between domains."""
DROPOUT = 0.1
MOVING = 3
"""In units of resolution: the spread of a number that clearly varies."""
NARROW = 0.5
"""Of the source's spread."""

S = TypeVar("S", bound=RoleSettings)


class RoleModel(Model[S]):
    input_size = SIDE

    def __init__(self, settings: S, width: int, built_with: dict[str, Any] | None) -> None:
        super().__init__(settings, width, built_with)
        self.reader = RoleReader(settings.roles)

    def find_roles(self, source: Inputs, workspace: Workspace) -> tuple[list[Floats], list[Planes]]:
        """Gives the tokens and masks of the first few scenes."""
        scenes = _sample_scenes(source, workspace)
        planes = first_planes(source)
        self.reader.fit(scenes, planes)
        return scenes[:SILHOUETTE_IMAGES], planes

    def adapt_roles(
        self, target: Inputs, workspace: Workspace
    ) -> tuple[Tensor, Tensor, NDArray[np.bool_]]:
        """Adapts the reader. Gives what it read, and for each number of geometry that varies in
        the source, whether it varies much less here."""
        scenes = _sample_scenes(target, workspace)
        self.reader.adapt(scenes)
        tokens, present = (part.to(workspace.device) for part in self.reader(scenes))
        source = self.reader.source
        moving = (source.spread > MOVING * RESOLUTION) & (source.share > 0)[:, None]
        known = tokens.where(present > 0, torch.nan)
        variances = (known - known.nanmean(0)).square().nanmean(0).cpu().numpy()
        narrow = variances[:, GEOMETRY][moving[:, GEOMETRY]] < NARROW**2
        if 2 * narrow.sum() > len(narrow):
            # Such as frames of one object: what looks like the domain may be only that scene.
            self.reader.reset()
        return tokens, present, narrow

    def _rows(self, inputs: Inputs, workspace: Workspace) -> Iterator[Row]:
        remaining = scenes_of(inputs, len(inputs), workspace)
        while scenes := list(islice(remaining, CHUNK)):
            yield from zip(*self.reader(scenes), strict=True)


class TokenAugmentation:
    """Another domain's masks are a little off, and some of its roles are missing."""

    def __init__(self, roles: Roles, device: torch.device) -> None:
        self.resolution, self._black = (
            torch.from_numpy(values / roles.spread).float().to(device)
            for values in (GRAIN, -roles.mean)
        )

    def __call__(self, tokens: Tensor, present: Tensor) -> Tensor:
        shown = present * (torch.rand_like(present) > DROPOUT)
        noisy = tokens + self.resolution * torch.randn_like(tokens)
        gain = SHADING * torch.randn_like(present)
        noisy[..., COLOUR] += gain * (tokens - self._black)[..., COLOUR]
        return noisy * shown


def token_mlp(inputs: int, outputs: int) -> nn.Sequential:
    return perceptron(inputs, HIDDEN, HIDDEN, outputs, activation=nn.SiLU)


def first_planes(inputs: Inputs) -> list[Planes]:
    """The masks of the first few scenes."""
    return [
        inputs.masks(row).coverage(SIDE, SIDE) for row in range(min(len(inputs), SILHOUETTE_IMAGES))
    ]


def scenes_of(inputs: Inputs, count: int, workspace: Workspace) -> Iterator[Floats]:
    for index in range(count):
        yield tokens_of(inputs.image(index), inputs.masks(index))
        workspace.progress("Reading tokens", index + 1, count)


def _sample_scenes(inputs: Inputs, workspace: Workspace) -> list[Floats]:
    scenes = list(scenes_of(inputs, min(len(inputs), MAX_ROLE_IMAGES), workspace))
    if not any(map(len, scenes)):
        raise InvalidDataset(
            "No image of this dataset has any mask, and the method 'l3' learns from masks alone. "
            "Look at them with `l3 masks`."
        )
    return scenes
