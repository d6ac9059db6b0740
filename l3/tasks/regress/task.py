"""This task gives numbers for each image, such as a pose, in the labels' own units."""

import math
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from l3.data.labels import Labels
from l3.data.values import Floats
from l3.metrics import intervals
from l3.tasks.base import TaskModule, finite
from l3.tasks.regress.scales import Scales
from l3.tasks.regress.settings import RegressSettings


class Values(nn.Module):
    """This undoes `Scales.encode`. It is a module so that an exported model can end with it."""

    def __init__(self, scales: Scales) -> None:
        super().__init__()
        self._scales = scales

    def forward(self, outputs: Tensor) -> Tensor:
        scales, columns = self._scales, []
        angles = int(scales.wraps.sum())
        plain, cosines = count(), count(scales.width - 2 * angles)
        for at, wraps in enumerate(scales.wraps):
            if wraps:
                turn, start, place = float(scales.turn[at]), float(scales.start[at]), next(cosines)
                phase = torch.atan2(outputs[:, place + angles], outputs[:, place])
                angle = phase.double() * torch.tensor(turn / math.tau, dtype=torch.float64)
                columns.append(torch.where(angle < start, angle + turn, angle))
            else:
                half, low = torch.tensor(scales.span[at] / 2), torch.tensor(scales.low[at])
                columns.append((outputs[:, next(plain)].double() + 1) * half + low)
        return torch.stack(columns, dim=1)


class Regress(TaskModule):
    """Outputs are (N, width), as `Scales` encodes values."""

    CHECKED = "nmae"

    def __init__(self, levels: dict[str, list[str]], settings: RegressSettings) -> None:
        super().__init__(levels, settings)
        self.scales = Scales(levels, settings.angles)
        self.values = Values(self.scales)

    @property
    def width(self) -> int:
        return self.scales.width

    def supervision(self, labels: Labels) -> Tensor:
        assert labels.values is not None
        return torch.from_numpy(self.scales.encode(labels.values)).float()

    def score(self, outputs: Tensor, labels: Labels, seed: int) -> dict[str, float]:
        each = self.each(outputs, labels)
        scores = {name: float(errors.mean()) for name, errors in each.items()}
        squares = {name: np.square(each[f"mae/{name}"]).mean() for name in self.scales.names}
        return scores | {f"rmse/{name}": math.sqrt(square) for name, square in squares.items()}

    def each(self, outputs: Tensor, labels: Labels) -> dict[str, Floats]:
        assert labels.values is not None
        errors = self.scales.errors(self.values(finite(outputs)).numpy(), labels.values)
        columns = zip(self.scales.names, errors.T, strict=True)
        return {"nmae": (errors / self.scales.full_range).mean(1)} | {
            f"mae/{n}": e for n, e in columns
        }

    def intervals(
        self, outputs: Tensor, labels: Labels, scores: dict[str, float]
    ) -> dict[str, intervals.Interval]:
        found = {n: intervals.of_mean(errors) for n, errors in self.each(outputs, labels).items()}
        return {name: (max(ends[0], 0), ends[1]) for name, ends in found.items() if ends}

    def describe(self, outputs: Tensor) -> list[dict[str, Any]]:
        rows = self.values(finite(outputs)).tolist()
        return [{"values": dict(zip(self.scales.names, row, strict=True))} for row in rows]

    def exported(self, outputs: Tensor) -> dict[str, Tensor]:
        return {"values": self.values(outputs)}

    @property
    def export_properties(self) -> dict[str, Any]:
        return {"columns": self.scales.names}
