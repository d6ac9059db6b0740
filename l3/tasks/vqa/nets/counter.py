"""This adds a counting head to MCAN, whose attention averages regions and loses their number."""

import torch
from torch import Tensor, nn

from l3.data.questions import COUNTS
from l3.tasks.vqa.nets.mcan import PADDING, Mcan, Size

LEAST_VARIANCE = 0.1
TAILS = 4.0
FIRST_ODDS = (0.0, 2.0, -1.0, -3.0)
"""These are the initial logits that a token holds zero, one, two or three objects."""
CONTEXT = 0.1
"""MCAN has this weight in choosing what to count. At full weight it memorises the source."""


class CountingMcan(nn.Module):
    """A count is the expected number of objects in the tokens that the question asks for."""

    def __init__(self, size: Size, mcan: Mcan) -> None:
        super().__init__()
        self.mcan = mcan
        self.holds = nn.Linear(size.width, len(FIRST_ODDS))
        self.holds.bias.data = torch.tensor(FIRST_ODDS)
        self.wants = nn.EmbeddingBag(
            mcan.embedding.num_embeddings, size.width + 1, mode="sum", padding_idx=PADDING
        )
        self.wants.weight.data *= 0.05
        self.in_context = nn.Linear(size.width, 1)
        self.is_count = nn.Linear(2 * size.width, 1)

    def forward(
        self, words: Tensor, tokens: Tensor, outlines: Tensor, present: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return (B, answers) log probabilities, and (B, R) weights of the tokens.

        For a count, a weight is what its token adds. `tokens` say what each mask shows, and
        `outlines` how many objects it is.
        """
        attended, wants = self.mcan(words, tokens, present), self.wants(words)[:, None]
        fit = (tokens * wants[..., 1:]).sum(2, True) + wants[..., :1]
        asked_for = (fit + CONTEXT * self.in_context(attended.regions)).float().sigmoid()
        chances = self.holds(outlines).float().softmax(2) * asked_for * present[..., None]
        numbers = torch.arange(COUNTS, device=tokens.device)
        shares, squares = ((chances * numbers[: len(FIRST_ODDS)] ** n).sum(2) for n in (1, 2))
        variance = (squares - shares**2).sum(1, True) + LEAST_VARIANCE
        distances = (numbers - shares.sum(1, True)).square() / variance
        # With heavy tails, an object that has no mask does not distort the other tokens.
        counts = (-TAILS * (distances / (2 * TAILS)).log1p()).log_softmax(1)
        others = attended.logits[:, COUNTS:].log_softmax(1)
        counts = counts + self.is_count(attended.question).float()
        answers = torch.cat([counts, others], dim=1).log_softmax(1)
        return answers, shares.where(answers.argmax(1, True) < COUNTS, attended.weights)
