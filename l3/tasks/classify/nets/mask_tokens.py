"""This makes a token for each mask of a photograph, and pools the tokens by attention."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

GEOMETRY = 7
HIDDEN = 32


def mask_tokens(coverage: Tensor, patches: Tensor) -> Tensor:
    """Return (M, GEOMETRY + P) tokens, from (M, G, G) mask coverage and (G², P) patch features.

    The geometry is the root of the area, the centre, the spread along each axis, the mixed moment
    and the share of the image's rim covered, which tells a background from an object.
    """
    side = coverage.shape[-1]
    cells = coverage.flatten(1)
    weights = cells / cells.sum(1, keepdim=True).clamp_min(1e-6)
    axis = (2 * torch.arange(side) + 1) / side - 1
    places = torch.cartesian_prod(axis, axis).view(-1, 2)
    centre = weights @ places
    offsets = places - centre[:, None]
    spread = (weights[..., None] * offsets.square()).sum(1).sqrt()
    mixed = (weights * offsets.prod(-1)).sum(1, keepdim=True)
    rim = cells[:, places.abs().amax(1) >= axis[-1] - 1e-6].mean(1, keepdim=True)
    size = cells.mean(1, keepdim=True).sqrt()
    return torch.cat([size, centre, spread, mixed, rim, weights @ patches], dim=1)


class TokenPool(nn.Module):
    """This weights each mask by its geometry, its features and their likeness to the image's."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.by_place = nn.Sequential(
            nn.Linear(GEOMETRY + 1, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, 1, bias=False)
        )
        self.by_looks = nn.Parameter(torch.zeros(width))

    def forward(self, tokens: Tensor, counts: Tensor) -> Tensor:
        """Pool (B, C, GEOMETRY + P) tokens, of which the first `counts` are real, to unit (B, P).

        The first token is the whole image's, so that there is always one.
        """
        looks = F.normalize(tokens[..., GEOMETRY:], dim=-1)
        likeness = looks @ looks[:, 0, :, None]
        scores = self.by_place(torch.cat([tokens[..., :GEOMETRY], likeness], dim=-1))[..., 0]
        absent = torch.arange(tokens.shape[1], device=tokens.device) >= counts[:, None]
        weights = (scores + looks @ self.by_looks).masked_fill(absent, -torch.inf).softmax(1)
        return F.normalize((weights[:, None] @ looks)[:, 0])
