"""The `probe` is a read-out of each factor's value from the latents, fitted on the source."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from l3.core.tuning import one_thread
from l3.data.formats.tables import as_number
from l3.data.index import BLANK
from l3.data.labels import Labels, numbers_of
from l3.nets.solvers import AdamW

MIN_GRADED_LEVELS = 16
TOLERANCE = 2 / 39
"""A graded factor is right within this share of its range: two steps on an axis of 40."""
_HIDDEN = 64
_STEPS = 600
_BATCH = 128


@dataclass(frozen=True)
class Scale:
    """A graded factor is numeric, has many levels, and is read out as a number on this scale."""

    low: float
    span: float
    step: float

    @classmethod
    def of(cls, levels: list[str]) -> Self | None:
        numbers = numbers_of(levels)
        if numbers is None or len(numbers) < MIN_GRADED_LEVELS:
            return None
        step = np.diff(np.sort(numbers)).min()
        return cls(float(numbers.min()), float(np.ptp(numbers)), float(step))

    def to_unit(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return (values - self.low) / self.span * 2 - 1

    def from_unit(self, units: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the nearest step within the range, for values from -1 to 1."""
        return self.low + ((units.clip(-1, 1) + 1) / 2 * self.span / self.step).round() * self.step

    def is_near(self, read: NDArray[np.float64], true: NDArray[np.float64]) -> NDArray[np.bool_]:
        steps = (np.abs(read - true) / self.step).round()
        return steps <= round(TOLERANCE * self.span / self.step)


class Probe(nn.Module):
    """A probe has a small perceptron for each factor, which reads standardised latents."""

    mean: Tensor
    spread: Tensor

    def __init__(self, levels: dict[str, list[str]], latents: int) -> None:
        super().__init__()
        self.levels = levels
        self._scales = {name: Scale.of(values) for name, values in levels.items()}
        self._widths = {name: 1 if self._scales[name] else len(levels[name]) for name in levels}
        self.register_buffer("mean", torch.zeros(latents))
        self.register_buffer("spread", torch.ones(latents))
        # The factors' networks are stacked, so that one batched product runs a layer of them all.
        sizes = [latents, _HIDDEN, _HIDDEN, max(self._widths.values(), default=1)]
        shapes = [(len(levels), sizes[layer], sizes[layer + 1]) for layer in range(3)]
        self.weights = nn.ParameterList(torch.zeros(shape) for shape in shapes)
        self.biases = nn.ParameterList(torch.zeros(count, 1, out) for count, _, out in shapes)

    def forward(self, latents: Tensor) -> dict[str, Tensor]:
        """Return each factor's (N, levels) logits, or its (N, 1) positions on its scale."""
        hidden = ((latents - self.mean) / self.spread).expand(len(self.levels), -1, -1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            hidden = torch.baddbmm(bias, F.relu(hidden) if layer else hidden, weight)
        return {
            name: output[:, :width]
            for (name, width), output in zip(self._widths.items(), hidden, strict=True)
        }

    @one_thread()
    @torch.inference_mode(False)
    @torch.enable_grad()
    def fit(self, latents: Tensor, labels: Labels) -> None:
        """Fit with the same schedule and seed for every method, so that only the latents differ."""
        random = torch.Generator().manual_seed(0)
        latents = latents.detach().clone()
        with torch.no_grad():
            self.mean.copy_(latents.mean(dim=0))
            spread = latents.std(dim=0, correction=0)
            self.spread.copy_(torch.where(spread > 1e-6, spread, 1))
            for weight, bias in zip(self.weights, self.biases, strict=True):
                weight.normal_(0, 0.5 * weight.shape[1] ** -0.5, generator=random)
                bias.zero_()
        targets = {name: self._targets(name, labels) for name in self.levels}
        optimiser = AdamW(self.parameters(), weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=_STEPS)
        for batch in torch.randint(len(latents), (_STEPS, _BATCH), generator=random):
            losses = []
            for name, output in self(latents[batch]).items():
                values, known = (part[batch] for part in targets[name])
                if self._scales[name]:
                    loss = F.smooth_l1_loss(output[:, 0], values, reduction="none", beta=0.05)
                else:
                    loss = F.cross_entropy(output, values, reduction="none")
                losses.append(loss * known)
            optimiser.zero_grad()
            torch.stack(losses).mean().backward()
            optimiser.step()
            schedule.step()
        optimiser.zero_grad()

    def read(self, latents: Tensor) -> dict[str, list[str] | list[float]]:
        """Return each factor's values: numbers for a numeric factor, and otherwise names."""
        values: dict[str, list[str] | list[float]] = {}
        for name, read in self._read(latents).items():
            numbers = read if self._scales[name] else numbers_of(self.levels[name])
            if numbers is None:
                values[name] = [self.levels[name][place] for place in read]
            else:
                chosen = numbers if self._scales[name] else numbers[read]
                values[name] = [int(v) if v.is_integer() else v for v in chosen.tolist()]
        return values

    def scores(self, latents: Tensor, labels: Labels) -> dict[str, float]:
        return {name: float(right.mean()) for name, right in self.each(latents, labels).items()}

    def each(self, latents: Tensor, labels: Labels) -> dict[str, NDArray[np.float64]]:
        """Score each sample on each factor that the labels have.

        An unknown level counts as wrong.
        """
        each = {}
        for name, read in self._read(latents).items():
            if name not in labels.levels:
                continue
            if scale := self._scales[name]:
                numbers = np.array([as_number(level) for level in labels.levels[name]], np.float64)
                right = scale.is_near(read, numbers[labels.column(name)])
            else:
                right = read == labels.matched(name, self.levels[name])
            each[f"probe/{name}"] = right.astype(np.float64)
        # A mean over only some of the source's factors would not compare with the source's.
        if len(each) == len(self.levels):
            return {"probe": np.mean(list(each.values()), axis=0)} | each
        return each

    @torch.no_grad()
    def _read(self, latents: Tensor) -> dict[str, NDArray]:
        """Return each graded factor's numbers, and each other factor's level indices."""
        parts: dict[str, list[NDArray]] = {name: [] for name in self.levels}
        for chunk in latents.split(4096):
            for name, output in self(chunk).items():
                if scale := self._scales[name]:
                    parts[name].append(scale.from_unit(output[:, 0].double().numpy()))
                else:
                    parts[name].append(output.argmax(dim=1).numpy())
        return {name: np.concatenate(chunks) for name, chunks in parts.items()}

    def _targets(self, name: str, labels: Labels) -> tuple[Tensor, Tensor]:
        places = labels.matched(name, self.levels[name])
        known = torch.from_numpy(places != BLANK)
        if scale := self._scales[name]:
            numbers = np.array(self.levels[name], np.float64)[places]
            return torch.from_numpy(scale.to_unit(numbers)).float(), known
        return torch.from_numpy(places.clip(0)), known
