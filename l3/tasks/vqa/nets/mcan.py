"""This is MCAN, the modular co-attention network of Yu et al. 2019, with masks for padding."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l3.nets.perceptron import perceptron

PADDING = 0


@dataclass(frozen=True)
class Size:
    width: int
    heads: int
    layers: int
    feed_forward: int
    word_width: int
    dropout: float


SIZES = {"small": Size(512, 8, 6, 2048, 300, 0.1), "tiny": Size(64, 4, 2, 128, 64, 0.0)}


class Attended(NamedTuple):
    logits: Tensor
    """The answers' logits are (B, answers)."""
    weights: Tensor
    """The attention over regions is (B, R)."""
    regions: Tensor
    """The regions are (B, R, width), after they have attended to the question."""
    question: Tensor
    """The pooled question is (B, 2 * width)."""


class Residual(nn.Module):
    def __init__(self, size: Size, inner: nn.Module) -> None:
        super().__init__()
        self.inner, self.dropout, self.norm = (
            inner,
            nn.Dropout(size.dropout),
            nn.LayerNorm(size.width),
        )

    def forward(self, tokens: Tensor, *context: Tensor) -> Tensor:
        return self.norm(tokens + self.dropout(self.inner(tokens, *context)))


class Attention(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.heads = nn.MultiheadAttention(size.width, size.heads, size.dropout, batch_first=True)

    def forward(self, tokens: Tensor, others: Tensor, present: Tensor) -> Tensor:
        return self.heads(tokens, others, others, ~present, need_weights=False)[0]


class Block(nn.Module):
    """This is the paper's SA unit or, with `guided`, its SGA unit."""

    def __init__(self, size: Size, guided: bool) -> None:
        super().__init__()
        self.own = Residual(size, Attention(size))
        self.guide = Residual(size, Attention(size)) if guided else None
        self.feed_forward = Residual(size, _mlp(size, size.feed_forward, size.width))

    def forward(self, tokens: Tensor, present: Tensor, *question: Tensor) -> Tensor:
        tokens = self.own(tokens, tokens, present)
        return self.feed_forward(self.guide(tokens, *question) if self.guide else tokens)


class AttentionPool(nn.Module):
    """The paper's AttFlat pools tokens into one vector."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.score, self.merge = _mlp(size, size.width, 1), nn.Linear(size.width, 2 * size.width)

    def forward(self, tokens: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.score(tokens)[..., 0].masked_fill(~present, -torch.inf).softmax(1)
        return self.merge((weights[..., None] * tokens).sum(1)), weights


class Mcan(nn.Module):
    def __init__(self, size: Size, words: int, region_width: int, answers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, size.word_width)
        self.lstm = nn.LSTM(size.word_width, size.width, batch_first=True)
        self.regions = nn.Linear(region_width, size.width)
        self.encoder, self.decoder = (
            nn.ModuleList(Block(size, guided) for _ in range(size.layers))
            for guided in (False, True)
        )
        self.flatten_question, self.flatten_regions = AttentionPool(size), AttentionPool(size)
        self.head = nn.Sequential(nn.LayerNorm(2 * size.width), nn.Linear(2 * size.width, answers))

    def forward(self, words: Tensor, regions: Tensor, present: Tensor) -> Attended:
        """Answer (B, T) words about (B, R, region_width) regions. Each row needs one of each."""
        spoken = words != PADDING
        question, regions = self.lstm(self.embedding(words))[0], self.regions(regions)
        for block in self.encoder:
            question = block(question, spoken)
        for block in self.decoder:
            regions = block(regions, present, question, spoken)
        asked, _ = self.flatten_question(question, spoken)
        seen, weights = self.flatten_regions(regions, present)
        return Attended(self.head(asked + seen).float(), weights.float(), regions, asked)


def answer_loss(logits: Tensor, credits: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, credits, reduction="sum") / len(logits)


def _mlp(size: Size, hidden: int, outputs: int) -> nn.Sequential:
    return perceptron(size.width, hidden, outputs, dropout=size.dropout)
