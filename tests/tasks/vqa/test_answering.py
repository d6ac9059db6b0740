import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from harness import asked_about_shapes, write_regions

from l3 import catalog, engine
from l3.core.hashes import short_hashes, weights_digest
from l3.data.dataset import Dataset
from l3.engine.validate.settings import train_settings
from l3.errors import InvalidDataset, InvalidSettings
from l3.report.outputs import experiment_drawings
from l3.tasks.vqa.nets.mcan import SIZES, Mcan
from l3.tasks.vqa.nets.noise import diffused, signal_share
from l3.workspace import Workspace

METHODS = list(catalog.TASKS["vqa"].methods)
RED = "How many red things are there?"
CPU = Workspace(device="cpu")


def trained_on(dataset, method, **given):
    settings = {"backbone": "tests/tiny", "steps": 4, "batch_size": 32, **given}
    settings |= {"adapt_steps": 4} if method == "l3-paper" else {}
    return engine.train(dataset, "vqa", method, settings, workspace=CPU)


def scores(checkpoint, dataset, **options):
    found = engine.evaluate(checkpoint, dataset, standard_split=True, workspace=CPU, **options)
    return {score.name: score.value for score in found}


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    root = tmp_path_factory.mktemp("regions")
    source = write_regions(root / "source", 200, seed=0)
    return Dataset.scan(source), Dataset.scan(write_regions(root / "target", 200, seed=1, shift=2))


@pytest.fixture(scope="module")
def counter(sets):
    return trained_on(sets[0], "l3", steps=250)


def test_l3_counts_and_adaptation_undoes_a_shift(counter, sets):
    source, target = sets
    on_source = scores(counter, source)
    assert min(on_source[f"accuracy{n}"] for n in ("", "/how many", "/answer/yes/no")) > 0.9
    assert scores(counter, target)["accuracy"] < 0.8
    assert scores(engine.adapt(counter, target, workspace=CPU), target)["accuracy"] > 0.9


def test_the_papers_answerer_adapts_with_no_decoder_kept(sets):
    trained = trained_on(sets[0], "l3-paper")
    adapted = engine.adapt(trained, sets[1], workspace=CPU)
    before, after = trained.model.state_dict(), adapted.model.state_dict()
    assert not [name for name in [*before, *after] if "_dec." in name]
    assert weights_digest(before) != weights_digest(after)


def test_a_target_of_mostly_one_colour_is_not_taken_for_a_shift(counter, tmp_path):
    target = Dataset.scan(write_regions(tmp_path / "red", 200, seed=2, reds=0.95))
    assert scores(engine.adapt(counter, target, workspace=CPU), target)["accuracy"] > 0.95


def test_the_regions_given_are_the_ones_counted(counter, sets):
    answers = engine.Predictor(counter, CPU).predict_dataset(sets[0], question=RED)
    right = 0
    for row, answer in enumerate(answers):
        regions = sets[0].regions(row)
        red = regions.boxes[regions.features[:, 0] > 0.5].tolist()
        counted = [region["box"] for region in answer["regions"] if region["weight"] > 0.5]
        right += sorted(counted) == sorted(red) and answer["answer"] == str(len(red))
        confidences = [other["confidence"] for other in answer["answers"]]
        assert confidences == sorted(confidences, reverse=True) and sum(confidences) < 1.001
    assert right > 0.9 * len(answers)


def test_case_punctuation_and_new_words_change_no_answer(counter, sets):
    def ask(question):
        return engine.Predictor(counter, CPU).predict([sets[0].regions(0)], question=question)[0]

    typed = ask("Please, HOW MANY red thing are there!!")
    assert typed == ask(RED) | {"unknown_words": ["please"]}
    assert ask("¿Cuántos?")["unknown_words"] == ["cuántos"]
    for question, cause in [(None, "Give `question`"), (" ", "empty"), ("red " * 41, "too long")]:
        with pytest.raises(InvalidSettings, match=cause):
            ask(question)


@pytest.mark.parametrize("method", ["source-only", "question-only", "masks-only"])
def test_mcan_sees_what_the_controls_cannot(method, sets):
    accuracy = scores(trained_on(sets[0], method, steps=120), sets[0])["accuracy/is anything"]
    assert (accuracy > 0.95) == (method == "source-only")


def test_adaptation_sees_a_fifth_of_the_images_and_no_answer(counter, sets, tmp_path):
    adapted = engine.adapt(counter, sets[1], workspace=CPU)
    seen = np.isin(short_hashes(s.digest for s in sets[1].samples), adapted.adapted_on)
    assert 0.1 < seen.mean() < 0.3
    for checkpoint, standard in ((adapted, False), (counter, True)):
        scored = engine.evaluate(checkpoint, sets[1], standard_split=standard, workspace=CPU)
        counts = {score.name: score.samples / (~seen).sum() for score in scored}
        assert (counts["accuracy"], counts["accuracy/how many"]) == (3, 2)

    bare = Dataset.scan(write_regions(tmp_path / "bare", 200, seed=1, shift=2, questions=False))
    blind = engine.adapt(counter, bare, workspace=CPU)
    assert weights_digest(blind.model.state_dict()) == weights_digest(adapted.model.state_dict())


def test_a_held_out_column_sets_the_targets_split(counter, sets):
    index = replace(sets[1].index, has_own_split=True, held_out=np.arange(200) < 10)
    adapted = engine.adapt(counter, Dataset(sets[1].root, index), workspace=CPU)
    assert len(adapted.adapted_on) == 190


def test_noise_has_ddims_schedule_and_costs_accuracy(counter, sets):
    shares = [signal_share(step) for step in (0, 50, 100, 200, 300)]
    assert shares == pytest.approx([1, 0.9710, 0.8970, 0.6590, 0.3964], abs=1e-4)
    noisy = diffused(torch.ones(100_000), 300, "ab" * 32)
    assert (noisy.mean(), noisy.var()) == pytest.approx((0.3964**0.5, 1 - 0.3964), abs=0.01)
    assert scores(counter, sets[0], noise=700) == scores(counter, sets[0], noise=700)
    assert scores(counter, sets[0], noise=700)["accuracy"] < 0.7


def test_ten_answers_earn_the_official_credit(tmp_path):
    folder = write_regions(tmp_path / "data", 30, seed=0, questions=False)
    answers = ["two", "2", "Two.", "3", "3", "4", "5", "6", "7", "8"]
    rows = [{"file_name": f"{n:03}.npz", "question": RED, "answers": answers} for n in range(30)]
    (folder / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))
    dataset = Dataset.scan(folder)
    checkpoint = trained_on(dataset, "question-only", steps=100)
    assert scores(checkpoint, dataset)["accuracy"] == pytest.approx(0.9)


@pytest.mark.parametrize("features", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_a_saved_checkpoint_answers_and_adapts_as_before(method, features, tmp_path):
    if features:
        folders = (write_regions(tmp_path / str(n), 30, seed=n, shift=n) for n in (0, 1))
    else:
        folders = (
            asked_about_shapes(tmp_path / str(n), 30, seed=n, ground=30 + 99 * n) for n in (0, 1)
        )
        folders = list(folders)
        next((folders[1] / "masks").iterdir()).unlink()  # An image may have no mask.
    source, target = map(Dataset.scan, folders)

    def answers(checkpoint):
        return engine.Predictor(checkpoint, CPU).predict_dataset(target, question=RED)

    def reloaded(checkpoint):
        checkpoint.save(tmp_path / "file")
        return engine.load(tmp_path / "file")

    trained = trained_on(source, method)
    assert answers(reloaded(trained)) == answers(trained)
    if catalog.find_method("vqa", method).adapts:
        adapted = engine.adapt(trained, target, workspace=CPU)
        again = engine.adapt(reloaded(trained), target, workspace=CPU)
        assert answers(reloaded(again)) == answers(adapted) != answers(trained)


@pytest.mark.parametrize(("method", "sees"), [("l3", True), ("masks-only", False)])
def test_only_the_control_misses_colours(method, sees, tmp_path):
    dataset = Dataset.scan(asked_about_shapes(tmp_path, 150, seed=0))
    assert (scores(trained_on(dataset, method, steps=100), dataset)["accuracy"] > 0.8) == sees


@pytest.mark.parametrize("method", METHODS)
def test_a_few_images_of_full_size_features(method, tmp_path):
    rng, rows = np.random.default_rng(0), ["file_name,question,answer"]
    for name in ("source", "target"):
        (tmp_path / name).mkdir()
        for index in range(5):
            boxes = np.sort(rng.random((100, 2, 2)), axis=1).reshape(100, 4)
            np.savez(tmp_path / name / f"{index}.npz", x=rng.random((2048, 100)), bbox=boxes)
    rows += [f"{index}.npz,How many?,{index}" for index in range(5)]
    (tmp_path / "source" / "metadata.csv").write_text("\n".join(rows))
    checkpoint = trained_on(Dataset.scan(tmp_path / "source"), method, steps=1)
    target = Dataset.scan(tmp_path / "target")
    if catalog.find_method("vqa", method).adapts:
        checkpoint = engine.adapt(checkpoint, target, workspace=CPU)
    answers = engine.Predictor(checkpoint, CPU).predict_dataset(target, question="How many?")
    assert [answer["answer"].isdecimal() for answer in answers] == [True] * 5


def test_the_published_size_has_the_published_rate():
    assert train_settings("vqa", "l3", {"size": "small"}).learning_rate == 1e-4


def test_an_experiments_pictures(tmp_path):
    dataset = Dataset.scan(asked_about_shapes(tmp_path / "data", 20, seed=0))
    checkpoint = trained_on(dataset, "l3", steps=1)
    for _, draw in experiment_drawings({"l3": (checkpoint, checkpoint)}, dataset, dataset, [], CPU):
        draw(tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == 2


def test_features_and_images_do_not_mix(counter, shape_sets):
    with pytest.raises(InvalidDataset, match="features of 16 values, and cannot read images"):
        engine.adapt(counter, Dataset.scan(shape_sets / "target"), workspace=CPU)


@pytest.mark.parametrize("size", SIZES)
def test_padding_changes_nothing_in_mcan(size):
    torch.manual_seed(0)
    mcan = Mcan(SIZES[size], 9, 2048, 3129).eval()
    words, regions = torch.tensor([[1, 4, 5, 0, 0]]), torch.randn(1, 100, 2048)
    present = torch.arange(100)[None] < 36
    padded, exact = (
        mcan(words, regions, present),
        mcan(words[:, :3], regions[:, :36], present[:, :36]),
    )
    torch.testing.assert_close(padded.logits, exact.logits, atol=1e-4, rtol=1e-4)
    if size == "small":
        assert 50e6 < sum(map(torch.numel, mcan.parameters())) < 60e6
