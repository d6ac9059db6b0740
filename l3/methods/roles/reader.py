"""The reader turns scenes into a token for each role, as they would look in the source.

Adapting a model of roles mostly means adapting its reader.
"""

from dataclasses import fields

import numpy as np
import torch
from torch import Tensor, nn

from l3.errors import InvalidDataset
from l3.methods.roles.matching import Planes, Roles, arranged
from l3.methods.roles.moments import APPEARANCE, COLOUR, RESOLUTION, WIDTH, Floats
from l3.methods.roles.palette import SWATCHES, Palette
from l3.methods.roles.transport import appearance_map, varies

MAX_LOST = 0.3
"""A target may lack this share of the source's roles, weighted by how much each varies."""


class StoredGaussians(nn.Module):
    """This stores Gaussians in buffers of a fixed size. Unused places have a share of 0."""

    def __init__(self, places: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(places, width, dtype=torch.float64))
        self.register_buffer("covariance", torch.eye(width).double().repeat(places, 1, 1))
        self.register_buffer("share", torch.zeros(places, dtype=torch.float64))

    def read(self) -> dict[str, Floats]:
        return {name: value.cpu().numpy().copy() for name, value in self.named_buffers()}

    def write(self, values: Roles | Palette) -> None:
        for field in fields(values):
            given = torch.from_numpy(getattr(values, field.name))
            self.get_buffer(field.name)[: len(given)] = given


class RoleReader(nn.Module):
    look_matrices: Tensor
    look_offsets: Tensor

    def __init__(self, places: int) -> None:
        super().__init__()
        self.source_roles = StoredGaussians(places, WIDTH)
        self.roles = StoredGaussians(places, WIDTH)
        """These are the roles in the domain that the model predicts in."""
        self.palettes = nn.ModuleList(StoredGaussians(SWATCHES, 3) for _ in range(places))
        looks = len(RESOLUTION[APPEARANCE])
        self.register_buffer("look_matrices", torch.eye(looks).repeat(places, 1, 1))
        self.register_buffer("look_offsets", torch.zeros(places, looks))

    @property
    def source(self) -> Roles:
        return Roles(**self.source_roles.read())

    def fit(self, scenes: list[Floats], planes: list[Planes]) -> None:
        """Find the source's roles and their palettes.

        `planes` are the masks of the first few scenes.
        """
        roles = Roles.discover(scenes, len(self.palettes))
        roles = roles.without_compounds(scenes[: len(planes)], planes).concealed(len(scenes))
        tokens, present = arranged(scenes, roles.match(scenes))
        if not present.any():
            raise InvalidDataset(
                "No part recurs in most of the source's masks, and the method 'l3' learns from "
                "such parts. Look at them with `l3 masks`, or use the method 'l3-paper'."
            )
        self.source_roles.write(roles)
        self.roles.write(roles)
        for role in np.flatnonzero(present.any(0)).tolist():
            self._palette(role).write(Palette.of(tokens[present[:, role], role, COLOUR]))

    def adapt(self, scenes: list[Floats]) -> None:
        """Find the roles in the target, and map each one's appearance onto the source's."""
        source = self.source
        roles = source.adapted(scenes)
        weights = source.information() + (source.share > 0)
        if np.average(roles.share == 0, weights=weights) > MAX_LOST:
            raise InvalidDataset(
                f"The target's masks show {np.count_nonzero(roles.share)} of the "
                f"{np.count_nonzero(source.share)} parts of the source's scenes, and lack some "
                "that matter. "
                "Look at both with `l3 masks`: this method needs the same kind of scene in each."
            )
        self.roles.write(roles)
        tokens, present = arranged(scenes, roles.match(scenes))

        def mapped(role: int, trusted: bool = True) -> tuple[Floats, Floats]:
            palette = Palette(**self._palette(role).read())
            seen = tokens[present[:, role], role, APPEARANCE]
            return appearance_map(roles.looks(role), source.looks(role), palette, seen, trusted)

        # Moving only the backdrop would give scenes that neither domain has.
        varying = [r for r in np.flatnonzero(roles.share).tolist() if varies(source.looks(r))]
        trusted = not varying or any(mapped(role)[1].any() for role in varying)
        for role in range(len(self.palettes)):
            matrix, offset = mapped(role, trusted)
            self.look_matrices[role] = torch.from_numpy(matrix)
            self.look_offsets[role] = torch.from_numpy(offset)
        if not self.look_offsets.any():
            self.reset()  # With no colour moved, masks keep the roles that they had.

    def reset(self) -> None:
        """Undo adaptation, and read scenes as in the source."""
        self.roles.write(self.source)
        self.look_matrices.copy_(torch.eye(self.look_offsets.shape[1]))
        self.look_offsets.zero_()

    def forward(self, scenes: list[Floats]) -> tuple[Tensor, Tensor]:
        """Return (N, roles, WIDTH) standardised tokens, and (N, roles, 1) presence flags."""
        tokens, present = arranged(scenes, Roles(**self.roles.read()).match(scenes))
        matrices, offsets = self.look_matrices.cpu().numpy(), self.look_offsets.cpu().numpy()
        tokens[..., APPEARANCE] = np.matvec(matrices, tokens[..., APPEARANCE]) + offsets
        source = self.source
        standard = (tokens - source.mean) / source.spread
        return torch.from_numpy(standard).float(), torch.from_numpy(present[..., None]).float()

    def _palette(self, role: int) -> StoredGaussians:
        palette = self.palettes[role]
        assert isinstance(palette, StoredGaussians)
        return palette
