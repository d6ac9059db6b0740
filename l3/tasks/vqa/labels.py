"""This reads the questions about each image, with their answers."""

import numpy as np

from l3.data.dataset import Dataset
from l3.data.labels import Labels, columns_of
from l3.errors import InvalidDataset

ANSWER = "answer"


def read_questions(dataset: Dataset, *, training: bool, counting_only: bool = False) -> Labels:
    """Read the images that have answered questions. In training, the levels are the answers."""
    questions, index = dataset.questions, dataset.index
    if not questions:
        raise InvalidDataset(
            index.label_fault
            or index.question_fault
            or "vqa needs `question` and `answer` columns in metadata.jsonl or metadata.csv, or "
            f"question and annotation files as VQAv2 has them. {columns_of(dataset)}"
        )
    if counting_only:
        questions = questions.where(np.array([question.counts for question in questions]))
        if not questions:
            raise InvalidDataset("It has no counting question. Leave `counting_only` out.")
    levels = {}
    if training:
        learnt = questions.where(np.isin(questions.images, index.content[~index.held_out]))
        if not learnt:
            raise InvalidDataset("Every question is about a held-out image. Give more.")
        levels[ANSWER] = learnt.commonest_answers()
    rows = np.flatnonzero(np.isin(index.content, questions.images))
    codes, no_pairs = np.empty((len(rows), 0), np.int32), np.empty((0, 2), np.int64)
    return Labels(rows, levels, codes, index.content[rows], no_pairs, questions=questions)
