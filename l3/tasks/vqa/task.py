"""This task answers questions about images. A question has one true answer, or ten."""

from collections import Counter, defaultdict
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from l3.data.labels import Labels
from l3.data.question_text import answer_key, credit
from l3.data.questions import Question
from l3.metrics.intervals import Floats
from l3.tasks.base import TaskModule, finite
from l3.tasks.vqa.labels import ANSWER
from l3.tasks.vqa.methods.base import Answers

MAX_TYPES = 100
LEAST_WEIGHT = 0.02


class Vqa(TaskModule):
    """Outputs have a row of `Answers` for each question, in the labels' order."""

    @property
    def width(self) -> int:
        return len(self.levels[ANSWER])

    def supervision(self, labels: Labels) -> Tensor:
        """Return (questions, given answers, 2): each answer's index, and its credit."""
        assert labels.questions
        places = {answer_key(answer): place for place, answer in enumerate(self.levels[ANSWER])}
        rows = []
        for question in labels.questions:
            known = [a for a in dict.fromkeys(question.answers) if answer_key(a) in places]
            rows.append([(places[answer_key(a)], credit(a, question.answers)) for a in known])
        most = max(1, *map(len, rows))
        return torch.tensor([row + [(0, 0.0)] * (most - len(row)) for row in rows])

    def score(self, outputs: Tensor, labels: Labels, seed: int) -> dict[str, float]:
        assert labels.questions
        credits, each = defaultdict(list), self.each(outputs, labels)["accuracy"]
        for earned, question in zip(each.tolist(), labels.questions, strict=True):
            for name in _score_names(question):
                credits[name].append(earned)
        commonest = sorted(credits, key=lambda name: (-len(credits[name]), name))[:MAX_TYPES]
        return {name: fmean(credits[name]) for name in sorted(commonest)}

    def each(self, outputs: Tensor, labels: Labels) -> dict[str, Floats]:
        best = Answers.unpack(finite(outputs)).places[:, 0].long().tolist()
        given = zip(best, labels.questions or (), strict=True)
        return {"accuracy": np.array([credit(self.levels[ANSWER][a], q.answers) for a, q in given])}

    def subsets(self, labels: Labels) -> dict[str, int]:
        return Counter(
            name for question in labels.questions or () for name in _score_names(question)
        )

    def describe(self, outputs: Tensor) -> list[dict[str, Any]]:
        described = []
        answers = Answers.unpack(finite(outputs))
        for places, confidences, weights, boxes in zip(*answers, strict=True):
            best = [
                {"answer": self.levels[ANSWER][int(place)], "confidence": confidence}
                for place, confidence in zip(places.tolist(), confidences.tolist(), strict=True)
            ]
            regions = [
                {"box": box if any(box) else None, "weight": weight}
                for box, weight in zip(boxes.view(-1, 4).tolist(), weights.tolist(), strict=True)
            ]
            # The first is given even if it is faint: an answer of 0 has no region to count.
            shown = max(1, int((weights >= LEAST_WEIGHT).sum()))
            described.append(best[0] | {"answers": best, "regions": regions[:shown]})
        return described


def _score_names(question: Question) -> set[str]:
    kinds = ("", f"/answer/{question.answer_type}", f"/{question.question_type}")
    return {f"accuracy{kind}" for kind in kinds}
