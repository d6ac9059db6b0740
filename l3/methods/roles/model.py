"""This is the base of the models that learn from a token for each role."""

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
"""Roles are estimated from this many images. Inputs come in an effectively random order."""
SILHOUETTE_IMAGES = 200
"""The full masks of this many images are read, to find silhouettes and compound roles."""
CHUNK = 256
GRAIN = np.array([0.005] * 2 + [0.035] * 3 + [0.05] + [0.06] * 6 + [0.015] * 3 + [0.06])
"""Training adds this much noise to each token dimension, and reconstructs it this finely."""
SHADING = 0.12
"""A random gain with this deviation scales each part's colour, since lighting differs."""
DROPOUT = 0.1
MOVING = 3
"""A dimension clearly varies if its deviation is over this multiple of its `RESOLUTION`."""
NARROW = 0.5
"""A target is narrow in a dimension if its deviation is under this share of the source's."""

S = TypeVar("S", bound=RoleSettings)


class RoleModel(Model[S]):
    input_size = SIDE

    def __init__(self, settings: S, width: int, built_with: dict[str, Any] | None) -> None:
        super().__init__(settings, width, built_with)
        self.reader = RoleReader(settings.roles)

    def find_roles(self, source: Inputs, workspace: Workspace) -> tuple[list[Floats], list[Planes]]:
        """Fit the reader to the source, and return the tokens and masks of the first few scenes."""
        scenes = _sample_scenes(source, workspace)
        planes = first_planes(source)
        self.reader.fit(scenes, planes)
        return scenes[:SILHOUETTE_IMAGES], planes

    def adapt_roles(
        self, target: Inputs, workspace: Workspace
    ) -> tuple[Tensor, Tensor, NDArray[np.bool_]]:
        """Adapt the reader, and return the target's tokens, presence flags and narrow dimensions.

        The last has a flag for each dimension of geometry that varies in the source. It is set if
        that dimension varies much less in the target.
        """
        scenes = _sample_scenes(target, workspace)
        self.reader.adapt(scenes)
        tokens, present = (part.to(workspace.device) for part in self.reader(scenes))
        source = self.reader.source
        moving = (source.spread > MOVING * RESOLUTION) & (source.share > 0)[:, None]
        known = tokens.where(present > 0, torch.nan)
        variances = (known - known.nanmean(0)).square().nanmean(0).cpu().numpy()
        narrow = variances[:, GEOMETRY][moving[:, GEOMETRY]] < NARROW**2
        if 2 * narrow.sum() > len(narrow):
            # The target may be frames of one scene, whose look says little about its domain.
            self.reader.reset()
        return tokens, present, narrow

    def _rows(self, inputs: Inputs, workspace: Workspace) -> Iterator[Row]:
        remaining = scenes_of(inputs, len(inputs), workspace)
        while scenes := list(islice(remaining, CHUNK)):
            yield from zip(*self.reader(scenes), strict=True)


class TokenAugmentation:
    """This imitates another domain in training, by adding noise to tokens and dropping roles."""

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
    """Return the masks of the first few scenes."""
    return [
        inputs.masks(row).coverage(SIDE, SIDE) for row in range(min(len(inputs), SILHOUETTE_IMAGES))
    ]


def scenes_of(inputs: Inputs, count: int, workspace: Workspace) -> Iterator[Floats]:
    """Yield the tokens of each of the first `count` images."""
    for index in range(count):
        yield tokens_of(inputs.image(index), inputs.masks(index))
        workspace.progress("Reading tokens", index + 1, count)


def _sample_scenes(inputs: Inputs, workspace: Workspace) -> list[Floats]:
    scenes = list(scenes_of(inputs, min(len(inputs), MAX_ROLE_IMAGES), workspace))
    if not any(map(len, scenes)):
        raise InvalidDataset(
            "No image of this dataset has any mask, and the method 'l3' learns from masks alone. "
            "Check the segmenter's output with `l3 masks`."
        )
    return scenes
