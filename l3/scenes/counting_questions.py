"""Questions about `counting` scenes, in varied wording and with balanced answers."""

from collections import Counter
from collections.abc import Iterator
from itertools import product

import numpy as np

from l3.scenes.counting import COLOURS, RADII, SHAPES, SceneObject

QUESTIONS = 12
"""The maximum number of questions about one scene."""
WORDINGS = 3
"""The maximum number of times that the same count is asked about one scene."""
TEMPLATES = (
    "How many {} are there?",
    "How many {} are in the image?",
    "How many {} can you see?",
    "How many {} does the picture show?",
    "How many {}?",
    "What is the number of {}?",
    "What number of {} are in this scene?",
    "Count the {}.",
    "In this picture, how many {} are visible?",
    "There are how many {} on the floor?",
)
SYNONYMS = {
    "small": ("small", "little", "tiny"),
    "large": ("large", "big"),
    "cube": ("cubes", "blocks", "boxes"),
    "sphere": ("spheres", "balls"),
    "cylinder": ("cylinders",),
    "cone": ("cones",),
    "": ("objects", "things", "items", "shapes"),
}
KINDS = ("size", "colour", "shape")
Filter = tuple[str, ...]
"""A size, a colour and a shape, each of which may be `""` for any."""
FILTERS: list[Filter] = [
    chosen for chosen in product(["", *RADII], ["", *COLOURS], ["", *SHAPES]) if not all(chosen)
]


class QuestionGenerator:
    """A question generator that balances answers by preferring the rarest so far."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._answers: Counter[int] = Counter()
        self._kinds: Counter[tuple[int, str]] = Counter()
        self._scenes = 0

    def ask(self, objects: list[SceneObject]) -> Iterator[dict[str, str]]:
        """Yield one or more questions about a scene, with their answers."""
        self._scenes += 1
        filters = [FILTERS[place] for place in self._rng.permutation(len(FILTERS))]
        counts = {chosen: count_of(objects, chosen) for chosen in filters}
        asked: Counter[Filter] = Counter()

        def use(chosen: Filter) -> tuple[int, int, int]:
            answer = counts[chosen]
            return self._answers[answer], asked[chosen], self._kinds[answer, _kind(chosen)]

        for _ in range(QUESTIONS):
            chosen = min((f for f in filters if asked[f] < WORDINGS), key=use)
            # Scenes rarely allow the answer ten, so other answers are capped to stay in balance.
            if asked and self._answers[counts[chosen]] > 0.75 * self._scenes:
                return
            asked[chosen] += 1
            self._answers[counts[chosen]] += 1
            self._kinds[counts[chosen], _kind(chosen)] += 1
            yield {
                "question": self._worded(chosen),
                "answer": str(counts[chosen]),
                "question_type": _kind(chosen),
            }

    def _worded(self, chosen: Filter) -> str:
        size, colour, shape = chosen
        words = [size and self._rng.choice(SYNONYMS[size]), colour]
        noun = self._rng.choice(SYNONYMS[shape])
        return self._rng.choice(TEMPLATES).format(" ".join(filter(None, [*words, noun])))


def count_of(objects: list[SceneObject], chosen: Filter) -> int:
    return sum({*chosen} - {""} <= {*item.attributes} for item in objects)


def _kind(chosen: Filter) -> str:
    named = [kind for kind, value in zip(KINDS, chosen, strict=True) if value]
    return f"how many by {' and '.join(named)}" if named else "how many in all"
