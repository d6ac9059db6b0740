"""DECI (Geffner et al. 2022) learns a graph, and the mechanisms along its edges."""

from collections.abc import Callable
from itertools import count

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from l3.core.tuning import one_thread
from l3.nets.solvers import Adam
from l3.tasks.causal.concepts import Concepts

EMBEDDING, HIDDEN = 32, 64
BATCH = 128
TEMPERATURE = 0.25
SPARSITY = 0.05
ROUND_STEPS, MAX_ROUNDS, SETTLED_ROUNDS = 200, 30, 5
MAX_MULTIPLIER = 1e13
FINEST_NOISE = 0.01
"""Noise is never below this, or a deterministic effect would have an unbounded likelihood."""


class ResidualMlp(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(inputs, HIDDEN), nn.Linear(HIDDEN, outputs)
        self.layers = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(HIDDEN), nn.LeakyReLU(), nn.Linear(HIDDEN, HIDDEN))
            for _ in range(2)
        )

    def forward(self, values: Tensor) -> Tensor:
        hidden = self.first(values)
        for layer in self.layers:
            hidden = hidden + layer(hidden)
        return self.last(hidden)


class Mechanisms(nn.Module):
    """DECI's f predicts each factor from its parents alone. Two networks serve all factors."""

    owned: Tensor

    def __init__(self, concepts: Concepts) -> None:
        super().__init__()
        factors = len(concepts.names)
        self.register_buffer("owned", torch.zeros(factors, concepts.width), persistent=False)
        for factor, span in enumerate(concepts.spans):
            self.owned[factor, span] = 1
        self.embeddings = nn.Parameter(torch.randn(factors, EMBEDDING) / 4)
        self.strengths = nn.Parameter(torch.zeros(factors, factors))
        self.send = ResidualMlp(concepts.width + EMBEDDING, EMBEDDING)
        self.receive = ResidualMlp(2 * EMBEDDING, concepts.width)

    def forward(self, latents: Tensor, graph: Tensor) -> Tensor:
        """Predict (B, width) latents from their parents in a [cause, effect] graph."""
        embeddings = self.embeddings.expand(len(latents), -1, -1)
        sent = self.send(torch.cat([latents[:, None] * self.owned, embeddings], dim=2))
        received = (self.strengths * graph).T @ sent
        return (self.receive(torch.cat([received, embeddings], dim=2)) * self.owned).sum(dim=1)


class Edges(nn.Module):
    """As in ENCO, an edge's probability is that it exists, times that it points this way."""

    def __init__(self, factors: int) -> None:
        super().__init__()
        self.exists = nn.Parameter(torch.zeros(factors, factors))
        self.points = nn.Parameter(torch.zeros(factors, factors))

    def chances(self) -> Tensor:
        upper = self.points.triu(1)
        others = 1 - torch.eye(len(upper))
        return self.exists.sigmoid() * (upper - upper.T).sigmoid() * others

    def sample(self) -> Tensor:
        logits = self.chances().logit(1e-9)
        pairs = torch.stack([logits, torch.zeros_like(logits)], dim=-1)
        return F.gumbel_softmax(pairs, TEMPERATURE, hard=True)[..., 0]


@one_thread()
def learn_graph(
    concepts: Concepts, values: Tensor, progress: Callable[[int, int], None]
) -> NDArray[np.bool_]:
    """Learn a [cause, effect] graph by an augmented Lagrangian. Mechanisms start with no input."""
    factors, size = len(concepts.names), len(values)
    mechanisms, edges = Mechanisms(concepts), Edges(factors)
    log_noise = nn.Parameter(torch.zeros(concepts.width))
    groups = [(edges.parameters(), 0.1), (mechanisms.parameters(), 3e-3), ([log_noise], 3e-3)]
    optimiser = Adam([{"params": p, "lr": rate} for p, rate in groups], fused=True)

    def step(alpha: float, rho: float) -> float:
        batch, graph = values[torch.randint(size, (BATCH,))], edges.sample()
        predicted, noise = mechanisms(batch, graph), log_noise.exp() + FINEST_NOISE
        gaussian = ((batch - predicted) / noise).square() / 2 + noise.log()
        misfit = sum(
            F.cross_entropy(predicted[:, span], batch[:, span])
            if numbers is None
            else gaussian[:, span].mean()
            for span, numbers in zip(concepts.spans, concepts.numbers, strict=True)
        )
        chances = edges.chances().clamp(1e-6, 1 - 1e-6)
        entropy = (torch.special.entr(chances) + torch.special.entr(1 - chances)).sum()
        cycles = graph.matrix_exp().trace() - factors
        prior = (SPARSITY * graph.sum() - entropy + alpha * cycles) / size
        optimiser.zero_grad()
        (misfit + prior + rho * (cycles / size) ** 2 / 2).backward()
        optimiser.step()
        return cycles.item()

    alpha, rho, accepted, settled = 0.0, 1.0, np.inf, 0
    for done in count():
        if done == MAX_ROUNDS or settled == SETTLED_ROUNDS:
            break
        progress(done, MAX_ROUNDS)
        cycles = float(np.mean([step(alpha, rho) for _ in range(ROUND_STEPS)][-20:]))
        settled = settled + 1 if cycles < 1e-5 else 0
        if cycles > 0.65 * accepted and not settled:
            rho = min(10 * rho, MAX_MULTIPLIER)
        else:
            accepted, alpha = cycles, min(alpha + rho * cycles, MAX_MULTIPLIER)
    return likely_acyclic(edges.chances().detach().numpy())


def likely_acyclic(chances: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Return the edges that are likelier than not, without the weakest edge of any cycle."""
    graph = np.zeros(chances.shape, bool)
    for cause, effect in sorted(np.argwhere(chances > 0.5), key=lambda edge: -chances[*edge]):
        graph[cause, effect] = not reachable(graph)[effect, cause]
    return graph


def reachable(graph: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return a matrix whose [a, b] says whether a is b, or a path leads from a to b."""
    return np.linalg.matrix_power(graph | np.eye(len(graph), dtype=bool), len(graph))
