"""This numbers the words that a model has learnt."""

from collections import Counter
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from l3.data.question_text import words_of
from l3.tasks.vqa.nets.mcan import PADDING

START = PADDING + 1
"""This token leads every question, so that one with no known word is not empty."""
MAX_WORDS = 30_000


def commonest_words(questions: Iterable[str]) -> list[str]:
    uses = Counter(word for question in questions for word in words_of(question))
    return sorted(word for word, _ in uses.most_common(MAX_WORDS))


class Vocabulary:
    """Unknown words are left out of a question, since an untrained vector would only mislead."""

    def __init__(self, words: list[str]) -> None:
        self._numbers = {word: number for number, word in enumerate(words, START + 1)}
        self.size = START + 1 + len(words)

    def encode(self, questions: Sequence[str]) -> Tensor:
        """Return the word numbers as (questions, words), padded to the longest question."""
        rows = [[START, *filter(None, map(self._number, words_of(text)))] for text in questions]
        longest = max(map(len, rows))
        return torch.tensor([row + [PADDING] * (longest - len(row)) for row in rows])

    def unknown(self, question: str) -> list[str]:
        return [word for word in dict.fromkeys(words_of(question)) if not self._number(word)]

    def _number(self, word: str) -> int | None:
        """A noun may be known only in the plural, or only in the singular."""
        forms = [word, f"{word}s", f"{word}es", word.removesuffix("s"), word.removesuffix("es")]
        known = (self._numbers.get(form) for form in (forms if len(word) > 2 else [word]))
        return next(filter(None, known), None)
