"""`vqa` answers questions about images. This is its entry, which imports no torch."""

from dataclasses import replace
from functools import partial

import numpy as np

from l3.data.dataset import Dataset
from l3.tasks.entry import BACKBONE_SECONDS, BASELINE, Cost, Levels, Method, Metric, Output, Task
from l3.tasks.samples import Sample, squares
from l3.tasks.vqa import settings
from l3.tasks.vqa.labels import read_questions

_HERE = "l3.tasks.vqa"
_method = partial(Method, cost=Cost(2e-3, BACKBONE_SECONDS))

METHODS = {
    BASELINE: _method(
        settings.AnswererSettings, f"{_HERE}.methods.regions:RegionAnswerer", adapts=False
    ),
    "l3-paper": _method(settings.PaperAnswererSettings, f"{_HERE}.methods.paper:PaperAnswerer"),
    "l3": _method(settings.TokenAnswererSettings, f"{_HERE}.methods.tokens:TokenAnswerer"),
    "question-only": _method(
        settings.AnswererSettings, f"{_HERE}.methods.regions:QuestionAnswerer", adapts=False
    ),
    "masks-only": _method(
        settings.TokenAnswererSettings, f"{_HERE}.methods.tokens:MaskAnswerer", adapts=False
    ),
}


class VqaTask(Task):
    def as_target(self, dataset: Dataset, source_digest: str | None) -> Dataset:
        """Adapt on a fifth of a target and test on the rest, as the L3 paper does."""
        index = dataset.index
        if index.has_own_split or index.images_digest == source_digest:
            return dataset
        adapted = index.held_out
        if len(np.unique(index.content[adapted])) < 2:
            adapted = adapted | (index.content < 2)
        return Dataset(dataset.root, replace(index, held_out=~adapted), dataset.left_out)

    def has_labels_for(self, dataset: Dataset, source: Levels) -> bool:
        return bool(dataset.questions or dataset.index.question_fault)


VQA = VqaTask(
    f"{_HERE}.task:Vqa",
    read_questions,
    METHODS,
    description="Answer a question about each image.",
    metrics=(
        Metric("accuracy", "higher", "The mean credit for an answer.", is_share=True, plotted=True),
    ),
    options=("question", "noise", "features"),
    outputs=(Output("experiment", f"{_HERE}.report:draw_answers", ("answers.png",)),),
    sample=Sample(
        squares(lambda square: {"question": "What colour is it?", "answer": square.colour})
    ),
)
