"""Splits questions into words, and compares answers as the VQAv2 benchmark does."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from l3.errors import InvalidSettings

MAX_WORDS = 40
MAX_CHARACTERS = 500
FULL_CREDIT = 3
"""The number of annotators that an answer must match to count as fully correct."""

_MARKS = ';/[]"{}()=+\\_-><@`,?!'
_NUMBERS = "zero one two three four five six seven eight nine ten"
_DIGITS = {"none": "0"} | {word: str(number) for number, word in enumerate(_NUMBERS.split())}
_CONTRACTIONS = {
    f"{stem}{ending}": f"{stem}'{ending}"
    for ending, stems in {
        "t": "ain aren can couldn didn doesn don hadn hasn haven isn mightn mustn needn oughtn "
        "shan shouldn wasn weren won wouldn",
        "ve": "could might must should they we what where who would you",
        "d": "he how it someone there they where who you",
        "ll": "how it somebody someone something they what who why you",
        "re": "there they what why you",
        "s": "he how somebody someone that there what when where who why",
        "am": "ma",
        "clock": "o",
    }.items()
    for stem in stems.split()
}


def words_of(question: str) -> list[str]:
    """Return a question's words, without case, punctuation or invisible characters."""
    text = unicodedata.normalize("NFKC", question).casefold()
    text = re.sub("['\u2019\u00ad\u200b-\u200d\ufeff]", "", text)
    return re.findall(r"[^\W_]+", text)


def check_question(question: str) -> None:
    if len(question) > MAX_CHARACTERS or len(words := words_of(question)) > MAX_WORDS:
        raise InvalidSettings(
            f"The question is too long. It may have {MAX_WORDS} words and {MAX_CHARACTERS} "
            "characters."
        )
    if not words:
        raise InvalidSettings("The question is empty. Ask one, such as 'How many cubes are there?'")


@lru_cache(maxsize=2**18)
def plain_answer(answer: str) -> str:
    """Normalise an answer as in Antol et al. 2015, so that `Two dogs.` becomes `2 dogs`."""
    text = given = " ".join(answer.split())
    in_a_number = re.search(r"\d,\d", given)
    for mark in _MARKS:
        beside_a_space = f"{mark} " in given or f" {mark}" in given
        text = text.replace(mark, "" if beside_a_space or in_a_number else " ")
    words = re.sub(r"\.(?!\d)", "", text).lower().split()
    kept = (_DIGITS.get(word, word) for word in words if word not in ("a", "an", "the"))
    return " ".join(_CONTRACTIONS.get(word, word) for word in kept)


def answer_key(answer: str) -> str:
    """Normalise an answer, but keep one that normalising would erase, such as the choice `A`."""
    return plain_answer(answer) or answer.lower()


def credit(answer: str, given: Sequence[str]) -> float:
    """Return VQAv2's official accuracy for one answer.

    With three or fewer annotators, which is too few for that formula, matching any of them counts.
    """
    if len(given) <= FULL_CREDIT:
        return float(answer_key(answer) in map(answer_key, given))
    if len(set(given)) == 1:
        # The benchmark does not normalise these: its own are in lower case, with counts as digits.
        ours, theirs = (_DIGITS.get(text.lower(), text.lower()) for text in (answer, given[0]))
        return float(ours == theirs)
    matches = list(map(plain_answer, given)).count(plain_answer(answer))
    # This is the mean over all ways to leave one annotator out.
    fewer, same = (min(1, count / FULL_CREDIT) for count in (matches - 1, matches))
    return (matches * fewer + (len(given) - matches) * same) / len(given)
