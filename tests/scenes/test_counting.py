import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from l3.scenes import write_scenes
from l3.scenes.counting import CountingRenderer, draw_scene
from l3.scenes.counting_questions import SYNONYMS, QuestionGenerator


def test_answers_are_true_and_balanced():
    rng = np.random.default_rng(0)
    asker, answers = QuestionGenerator(rng), Counter()
    meaning = {word: value for value, words in SYNONYMS.items() for word in words}
    known = {"small", "large", "cube", "sphere", "cylinder", "cone"}
    known |= {"red", "green", "blue", "yellow", "purple", "white"}
    for _ in range(600):
        things = draw_scene(rng)
        for asked in asker.ask(things):
            words = asked["question"].rstrip("?.").split()
            named = {meaning.get(word, word) for word in words} & known
            assert int(asked["answer"]) == sum(named <= {*thing.attributes} for thing in things)
            answers[int(asked["answer"])] += 1
    assert sorted(answers) == list(range(11))
    assert max(answers.values()) < 1.4 * min(answers.values())


def test_objects_hide_each_other_but_never_wholly():
    renderer, rng, shown = CountingRenderer("toy"), np.random.default_rng(1), []
    for things in (draw_scene(rng) for _ in range(30)):
        together = renderer.render(things, rng)[1]
        for number, thing in enumerate(things, 1):
            shown.append((together == number).sum() / (renderer.render([thing], rng)[1] > 0).sum())
    assert 0.25 < min(shown) < 0.75


def test_a_seed_gives_the_same_scenes_in_both_looks(tmp_path):
    def written(look):
        write_scenes("counting", look, 5, 3, tmp_path / look)
        lines = (tmp_path / look / "metadata.jsonl").read_text().splitlines()
        image, mask = (
            np.asarray(Image.open(tmp_path / look / folder / "0000004.png"))
            for folder in ("images", "true-masks")
        )
        return list(map(json.loads, lines)), mask, image.mean()

    toy, real = written("toy"), written("real")
    assert toy[0] == real[0] and (toy[1] == real[1]).mean() > 0.99
    assert toy[2] != pytest.approx(real[2], abs=2)
