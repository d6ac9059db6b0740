"""This task's latents are the labelled factors, and it learns the causal graph among them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from l3.data.formats.graph import Edges
from l3.data.labels import Labels
from l3.metrics.probe import Probe
from l3.metrics.shift import LatentSpread
from l3.nets.optimiser import optimise
from l3.tasks.base import TaskModule, finite
from l3.tasks.causal.concepts import Concepts, Floats
from l3.tasks.causal.deci import BATCH, Mechanisms, learn_graph, reachable
from l3.tasks.causal.scores import causal_scores, hamming_distance
from l3.tasks.causal.settings import CausalVaeSettings
from l3.tasks.entry import Value
from l3.workspace import Workspace


class Causal(TaskModule):
    """Outputs are (N, width) `Concepts`. The graph is learnt from the source's labels."""

    CHECKED = "probe"
    graph: Tensor
    spread: LatentSpread

    def __init__(self, levels: dict[str, list[str]], settings: CausalVaeSettings) -> None:
        super().__init__(levels, settings)
        self._settings, self._concepts = settings, Concepts(levels)
        self.register_buffer("graph", torch.zeros(len(levels), len(levels), dtype=torch.bool))
        self.mechanisms = Mechanisms(self._concepts)
        self.probe = Probe(levels, self._concepts.width)
        self.spread = LatentSpread(self._concepts.width)

    @property
    def width(self) -> int:
        return self._concepts.width

    @property
    def edges(self) -> Edges:
        return [[self._concepts.names[at] for at in edge] for edge in self.graph.nonzero().tolist()]

    def supervision(self, labels: Labels) -> Tensor:
        return torch.from_numpy(self._concepts.encode(labels)).float()

    def fit(self, outputs: Callable[[], Tensor], labels: Labels, workspace: Workspace) -> None:
        latents, true = finite(outputs()), self.supervision(labels)
        self.probe.fit(latents, labels)
        self.spread.fit(latents)
        self.graph.copy_(torch.from_numpy(self._discover(labels, workspace)))
        # Mechanisms learn from labels, which interventions set, and from the noisier latents.
        given, wanted = torch.cat([true, latents]), true.repeat(2, 1)
        optimise(
            self.mechanisms.parameters(),
            lambda rows: (self.mechanisms(given[rows], self.graph) - wanted[rows]).square().mean(),
            len(given),
            steps=self._settings.mechanism_steps,
            batch_size=BATCH,
            learning_rate=5e-3,
            stage="Learning mechanisms",
            workspace=workspace,
        )

    def score(self, outputs: Tensor, labels: Labels, seed: int) -> dict[str, float]:
        names, true = self._concepts.names, None
        if labels.graph is not None:
            true = np.array([[[a, b] in labels.graph for b in names] for a in names])
        factors = [labels.column(name) for name in names]
        latents = finite(outputs).double().numpy()
        scores = causal_scores(self._concepts, latents, factors, self._layer, true)
        if true is not None:
            scores["shd"] = hamming_distance(self.graph.numpy(), true)
        return scores | self.probe.scores(outputs, labels)

    def each(self, outputs: Tensor, labels: Labels) -> dict[str, Floats]:
        return self.probe.each(finite(outputs), labels)

    def describe(self, outputs: Tensor) -> list[dict[str, Any]]:
        rows = zip(outputs.tolist(), self._concepts.decode(finite(outputs).numpy()), strict=True)
        return [{"latents": latents, "factors": factors} for latents, factors in rows]

    def intervene(self, outputs: Tensor, do: Mapping[str, Value]) -> list[dict[str, Value]]:
        """Return counterfactuals. Each effect keeps the part that its causes do not explain."""
        concepts, chosen = self._concepts, self._concepts.settings(do)
        latents = finite(outputs).double().numpy().copy()
        for factor in chosen:  # What is set is exact, so it is compared with an exact level.
            latents[:, concepts.spans[factor]] = concepts.nearest_latents(latents, factor)
        noise, paths = latents - self._layer(latents), reachable(self.graph.numpy())
        for factor in np.argsort(paths.sum(axis=0)).tolist():  # Causes have fewer ancestors.
            span = concepts.spans[factor]
            if factor in chosen:
                latents[:, span] = chosen[factor][1]
            elif paths[list(chosen), factor].any():
                latents[:, span] = (self._layer(latents) + noise)[:, span]
        as_set = {concepts.names[factor]: value for factor, (value, _) in chosen.items()}
        return [values | as_set for values in concepts.decode(latents)]

    @torch.no_grad()
    def _layer(self, latents: Floats) -> Floats:
        chunks = torch.from_numpy(latents).float().split(4096)
        return torch.cat([self.mechanisms(chunk, self.graph) for chunk in chunks]).double().numpy()

    def _discover(self, labels: Labels, workspace: Workspace) -> np.ndarray:
        progress = partial(workspace.progress, "Finding the graph")
        if self._settings.discovery == "deci":
            return learn_graph(self._concepts, self.supervision(labels), progress)

        from l3.tasks.causal.search import search_graph  # scikit-learn takes a second to import.

        seed = int(torch.randint(2**31, ()))
        return search_graph(self._concepts, self._concepts.encode(labels), seed, progress)
