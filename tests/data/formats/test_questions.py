import gzip
import json
import shutil

import pytest
from harness import write_shapes
from PIL import Image

from l3.data.dataset import Dataset
from l3.data.question_text import check_question, credit, plain_answer, words_of
from l3.engine.validate.datasets import is_scored, training_labels
from l3.engine.validate.settings import train_settings
from l3.errors import InvalidDataset, InvalidSettings


@pytest.mark.parametrize(
    ("given", "plain"),
    [
        ("Two dogs.", "2 dogs"),
        ("none", "0"),
        ("a T-shirt", "t shirt"),
        ("1,000", "1000"),
        ("2.5", "2.5"),
        ("red, white", "red white"),
        ("dont know", "don't know"),
    ],
)
def test_answers_are_normalised_as_the_benchmark_does(given, plain):
    assert plain_answer(given) == plain


@pytest.mark.parametrize("matches", range(10))
def test_credit_is_the_mean_over_who_is_left_out(matches):
    given = ["Two"] * matches + ["3", "4"] * 5
    given = given[:10]
    left_out = [min(1, (given[:n] + given[n + 1 :]).count("Two") / 3) for n in range(10)]
    assert credit("2", given) == pytest.approx(sum(left_out) / 10)


def test_unanimous_answers_and_a_missing_one():
    assert credit("2", ["Two"] * 10) == 1 and credit("t-shirt", ["t shirt"] * 10) == 0
    assert credit("2", ["2"] + ["3"] * 8) == pytest.approx(8 / 27)


def test_one_answer_must_match():
    assert (credit("2", ["Two."]), credit("3", ["2"]), credit("the", ["A"])) == (1, 0, 0)


def test_case_and_punctuation_change_no_word():
    typed = "  HOW many\u00a0ｒｅｄ cu\u200bbes,there’s??"  # noqa: RUF001
    assert words_of(typed) == ["how", "many", "red", "cubes", "theres"]


@pytest.mark.parametrize(
    ("question", "cause"),
    [("", "empty"), (" ?! ", "empty"), ("a " * 41, "long"), ("a" * 501, "long")],
)
def test_questions_that_are_refused(question, cause):
    with pytest.raises(InvalidSettings, match=cause):
        check_question(question)


@pytest.fixture
def scanned(tmp_path):
    write_shapes(tmp_path, 6, seed=0, labels=False, masks=False)

    def scanned(files):
        for name, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            (tmp_path / name).write_text(text, encoding="utf-8")
        try:
            return Dataset.scan(tmp_path)
        finally:
            for name in files:
                (tmp_path / name).unlink()

    return scanned


def benchmark(ids):
    asked = [(ids[0], "How many?", "2"), (ids[0], "Is it red?", "yes"), (ids[1], "How many?", "0")]
    entries = [{"image_id": image, "question_id": n} for n, (image, *_) in enumerate(asked)]
    both = list(zip(entries, asked, strict=True))
    return {
        "tdw_questions.json": {"questions": [e | {"question": a[1]} for e, a in both]},
        "tdw_answers.json": {"annotations": [e | {"answers": [{"answer": a[2]}]} for e, a in both]},
    }


CLEAN = (
    "file_name,question,answer\n000.png,How many?,2\n000.png,Is it red?,yes\n001.png,How many?,0"
)


@pytest.mark.parametrize(
    "files",
    [
        {
            "metadata.csv": "\ufeffFile Name;Question;Answer;id\n001.png;How many?;0.0;1\n;;;\n"
            "000.png;Is it red?;yes;2\n000.png; How many? ;2;3\n002.png;Why?;;4"
        },
        {
            "metadata.csv": "file_name,question,answers\n000.png,How many?,['2']\n"
            '000.png,Is it red?,"[""yes""]"\n001.png,How many?,[0]'
        },
        {
            "metadata.jsonl": '{"file_name": "000.png", "question": "How many?", "answer": 2}\n'
            '{"file_name": "001.png", "question": "How many?", "answer": 0}\n'
            '{"file_name": "000.png", "question": "Is it red?", "answers": [{"answer": "yes"}]}'
        },
        benchmark([0, 1]),
        benchmark(["000", "images/001.png"]),
    ],
    ids=["excel", "lists", "jsonl", "numbers", "names"],
)
def test_every_form_gives_the_same_questions(scanned, files):
    clean, dataset = scanned({"metadata.csv": CLEAN}), scanned(files)
    assert list(dataset.questions) == list(clean.questions)
    assert {(q.answer_type, q.question_type, q.counts) for q in dataset.questions} == {
        ("number", "how many", True),
        ("yes/no", "is it", False),
    }


@pytest.mark.parametrize(
    "cells",
    [
        "answers\n000.png,Why?,['2' \"don't\" 'a b']",
        'answers\n000.png,Why?,"[ \'2\', ""don\'t"", \'a b\' ]"',
        "answers\n000.png,Why?,\"('2', 'don\\'t', 'a b')\"",
        "answer_1,answer_2,answer_3,answer_4\n000.png,Why?,2,don't,NA,a b",
    ],
)
def test_several_answers_in_a_csv(scanned, cells):
    (question,) = scanned({"metadata.csv": f"file_name,question,{cells}"}).questions
    assert question.answers == ("2", "don't", "a b")


def test_an_id_keeps_its_folder(scanned):
    dataset = scanned(benchmark(["images/000", "elsewhere/001"]))
    assert (len(dataset.questions), dataset.index.absent_questions) == (2, 1)


def test_faulty_questions_stop_only_vqa(scanned):
    rows = [f"00{n}.png,{n % 2},,yes" for n in range(6)]
    dataset = scanned({"metadata.csv": "\n".join(["file_name,label,question,answer", *rows])})
    assert len(training_labels("classify", dataset)) == 6
    with pytest.raises(InvalidDataset, match="line 2: The question is empty"):
        training_labels("vqa", dataset)


def test_answers_are_part_of_what_identifies_a_dataset(scanned, tmp_path_factory):
    one, other = (scanned({"metadata.csv": text}) for text in (CLEAN, CLEAN.replace(",2", ",3")))
    assert one.digest != other.digest
    one.save_index(path := tmp_path_factory.mktemp("index") / "index")
    assert list(Dataset.open(one.root, path).questions) == list(one.questions)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"metadata.csv": CLEAN + "\n002.png,,1"}, "line 5: The question is empty"),
        ({"metadata.csv": CLEAN + "\n002.png," + "why " * 50 + ",1"}, "line 5: .* too long"),
        ({"metadata.csv": CLEAN + "\n002.png,['Why?'],['no']"}, "each needs its own row"),
        ({"metadata.csv": CLEAN + "\n009.png,Why?,no"}, "not an image of the dataset"),
        (benchmark([0, 1]) | {"tdw_questions.json": {}}, "no question file has its id"),
        (benchmark([70, 71]), "No question is about an image"),
        (benchmark([0, 1]) | {"tdw_answers.json": "{"}, "tdw_answers.json cannot be read"),
    ],
)
def test_faults_are_named(scanned, files, cause):
    with pytest.raises(InvalidDataset, match=cause):
        scanned(files)


def test_questions_without_answers_leave_a_dataset_unlabelled(scanned):
    dataset = scanned({"metadata.csv": "file_name,id,question\n000.png,1,Why?\n000.png,1,How?"})
    assert not is_scored("vqa", dataset, {"answer": ["yes"]})
    with pytest.raises(InvalidDataset, match="`question` and `answer`"):
        training_labels("vqa", dataset)


def annotations(path):
    return json.loads(gzip.decompress(path.read_bytes()))["annotations"]


def test_vqav2_as_distributed(real_data, tmp_path):
    for kind in ("questions", "annotatons"):
        shutil.copy(real_data / "vqav2" / f"vqa_{kind}_test.gzip", tmp_path)
    entries = annotations(tmp_path / "vqa_annotatons_test.gzip")
    kept = [entry for entry in entries if entry["image_id"] % 4 == 0]
    for id in {entry["image_id"] for entry in kept}:
        image = Image.frombytes("RGB", (1, 1), id.to_bytes(3))
        image.save(tmp_path / f"COCO_train2014_{id:012}.png")

    dataset = Dataset.scan(tmp_path)
    assert dataset.index.absent_questions == len(entries) - len(kept)
    ids = {
        dataset.index.content[row]: int(sample.file_name[-16:-4])
        for row, sample in enumerate(dataset.samples)
    }
    read = sorted((ids[q.image], q.answers) for q in dataset.questions)
    assert read == sorted((e["image_id"], tuple(a["answer"] for a in e["answers"])) for e in kept)

    settings = train_settings("vqa", "l3", {"counting_only": True})
    counting = training_labels("vqa", dataset, settings)
    wanted = [e for e in kept if e["answer_type"] == "number" and "how" in e["question_type"]]
    assert 50 < len(counting.questions) == len(wanted) < len(kept) / 2
    assert "two" not in counting.levels["answer"]


def test_the_official_accuracy_of_people(real_data):
    """The benchmark's own code gives this for each question's first answer."""
    entries = annotations(real_data / "vqav2" / "vqa_annotatons_valid.gzip")
    answers = [[answer["answer"] for answer in entry["answers"]] for entry in entries]
    mean = sum(credit(given[0], given) for given in answers) / len(answers)
    assert mean == pytest.approx(0.872229, abs=1e-6)
