"""A dataset's answered questions, stored as integer codes because there may be millions."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from l3.data.question_text import answer_key, words_of

COUNTS = 21
"""Every list of answers starts with the numbers below this."""
MAX_ANSWERS = 3129
"""The size limit of the answer vocabulary, which is the same as MCAN's."""
_IMAGE, _ANSWERS = 0, 4
_NONE = -1


class Question(NamedTuple):
    image: int
    text: str
    answer_type: str
    question_type: str
    answers: tuple[str, ...]

    @classmethod
    def typed(
        cls, image: int, text: str, answers: tuple[str, ...], answer_type: str, question_type: str
    ) -> Self:
        """Make a question. Missing types follow from its commonest answer and first words."""
        if not answer_type:
            usual = Counter(map(answer_key, answers)).most_common(1)[0][0]
            answer_type = "other"
            if usual.isdecimal() or usual in ("yes", "no"):
                answer_type = "number" if usual.isdecimal() else "yes/no"
        question_type = question_type or " ".join(words_of(text)[:2])
        return cls(image, text, answer_type.lower(), question_type.lower(), answers)

    @property
    def strings(self) -> tuple[str, ...]:
        return self.text, self.answer_type, self.question_type, *self.answers

    @property
    def counts(self) -> bool:
        """Whether this is a counting question, by the filter in the L3 paper's appendix A.1.2."""
        return self.answer_type == "number" and "how" in self.question_type


@dataclass(frozen=True)
class Questions:
    """Many questions, with each distinct string stored once."""

    strings: list[str]
    codes: NDArray[np.int32]
    """Each row is one question: its image's number, and then indices into `strings`."""

    @classmethod
    def of(cls, questions: Iterable[Question]) -> Self:
        """Encode questions in sorted order, so that the order in their file does not matter."""
        ordered = sorted(questions)
        strings = sorted({text for q in ordered for text in q.strings})
        places = {text: place for place, text in enumerate(strings)}
        most = max((len(question.answers) for question in ordered), default=0)
        codes = np.full((len(ordered), _ANSWERS + most), _NONE, np.int32)
        for row, question in zip(codes, ordered, strict=True):
            texts = question.strings
            row[: 1 + len(texts)] = [question.image, *map(places.__getitem__, texts)]
        return cls(strings, codes)

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[Question]:
        for row in self.codes:
            image, *places = row.tolist()
            text, answer_type, question_type, *answers = (
                self.strings[place] for place in places if place != _NONE
            )
            yield Question(image, text, answer_type, question_type, tuple(answers))

    @property
    def images(self) -> NDArray[np.int32]:
        return self.codes[:, _IMAGE]

    def where(self, kept: NDArray[np.bool_]) -> Self:
        return replace(self, codes=self.codes[kept])

    def commonest_answers(self) -> list[str]:
        """Return the answer vocabulary: small numbers, and then other answers by frequency.

        Each answer has its commonest spelling.
        """
        places, uses = np.unique(self.codes[:, _ANSWERS:], return_counts=True)
        spellings = {str(number): str(number) for number in range(COUNTS)}
        totals: Counter[str] = Counter()
        for at in np.argsort(-uses, kind="stable"):
            if places[at] != _NONE:
                answer = self.strings[places[at]]
                totals[spellings.setdefault(answer_key(answer), answer)] += uses[at]
        ranked = [*map(str, range(COUNTS)), *(answer for answer, _ in totals.most_common())]
        return list(dict.fromkeys(ranked))[:MAX_ANSWERS]
