"""These test the fields and routes that give the web page its wording and its rules."""

import shutil
import statistics

import pytest
from harness import QUICK, detail_of, write_shapes

from l3.data.formats.files import list_files


def plan(server, *paths):
    return server.http.post("/v1/datasets/plan", json={"paths": paths}).raise_for_status().json()


def test_tasks_declare_what_a_form_needs(server):
    tasks = {task["name"]: task for task in server.listed("tasks")}
    assert all(task["baseline"] in task["methods"] for task in tasks.values())
    regress = tasks["regress"]
    assert {metric["better"] for metric in regress["metrics"]} == {"lower"}
    assert "steps" in regress["method_details"]["source-only"]["settings"]["properties"]
    assert tasks["causal"]["options"] == ["do", "decode"]


@pytest.mark.parametrize(
    ("paths", "name", "pack"),
    [
        (["field.ZIP"], "field", False),
        (["field.v2.tar.gz"], "field.v2", False),
        (["field/0.parquet"], "field", True),
        (["0.parquet", "1.parquet"], "dataset", True),
        (["mug.jpg"], "dataset", True),
    ],
)
def test_only_a_lone_packed_file_is_sent_as_it_is(server, paths, name, pack):
    assert plan(server, *paths) == {"name": name, "pack": pack, "skipped": []}


def test_a_plan_skips_what_the_client_skips(server, tmp_path):
    skipped = ["a/.git/HEAD", "a/Thumbs.db", "a/~$labels.xlsx", "a/true-masks/0.png"]
    kept = ["a/0.png", "a/b/true-masks"]
    for path in skipped + kept:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    assert plan(server, *skipped, *kept)["skipped"] == skipped
    assert list_files(tmp_path) == kept


def test_settings_are_read_as_on_the_command_line(server):
    def read(text):
        return server.http.post("/v1/jobs/settings", json={"text": text})

    assert read(" ").json() == {}
    text = 'l3.steps=5  columns=tip x,tip y keep_decoder=true class_shares={"a": 1}'
    assert read(text).json() == {
        "l3.steps": 5,
        "columns": "tip x,tip y",
        "keep_decoder": True,
        "class_shares": {"a": 1},
    }
    assert "KEY=VALUE" in detail_of(read("steps"), 422)
    assert read(r'name="\ud800"').json() == {"name": r'"\ud800"'}
    assert "given twice" in detail_of(read("steps=1 steps=2"), 422)


def test_a_report_and_an_overlap_come_in_words(server, tmp_path):
    images = write_shapes(tmp_path, 6, seed=7, labels=False, masks=False) / "images"
    shutil.copy(images / "000.png", images / "twin.png")
    dataset = server.client.upload(images)
    assert dataset.description[0].startswith("7 images, 0 labelled")
    assert "000.png, twin.png" in dataset.description[-1]
    assert dataset.warnings == []
    overlap = server.http.get(f"/v1/datasets/{dataset.id}/overlap/{dataset.id}").json()
    assert overlap["description"][0].startswith("6 of the target's images")


def test_scores_are_averaged_and_findings_are_worded(server, source, target, tmp_path):
    check = server.client.upload(write_shapes(tmp_path, 30, seed=11, ground=90)).id
    job = server.client.run(
        "experiment",
        task=QUICK["task"],
        methods=["adda"],
        source=source,
        target=target,
        check=check,
        seeds=[0, 1],
        settings={"steps": 2, "adapt_steps": 2},
    )
    table = server.http.get(f"/v1/jobs/{job.id}/scores").json()
    place = [column["name"] for column in table["columns"]].index("mig")
    assert table["columns"][place]["better"] == "higher"
    cells = {r["method"]: r["cells"][place] for r in table["rows"] if r["scored_on"] == "target"}
    assert set(cells) == {"source-only", "adda"}
    for method, cell in cells.items():
        seeds = [
            row.value
            for row in job.metrics
            if (row.method, row.name, row.domain, row.condition) == (method, "mig", "target", None)
        ]
        assert cell["mean"] == pytest.approx(statistics.fmean(seeds))
        assert cell["deviation"] == pytest.approx(statistics.stdev(seeds))
        assert cell["is_best"] == any(cell["mean"] > other["mean"] for other in cells.values())
    assert "scores.png" in job.pictures
    assert "table.csv" in set(job.files) - set(job.pictures)

    step = next(step for step in server.listed("jobs", parent=job.id) if step["check"])
    (finding,) = step["findings"]
    assert (finding["basis"], finding["outcome"]) == ("on the check set", step["check"]["outcome"])
    assert f"{step['check']['after']:.3f}" in finding["text"]
    assert finding in server.http.get(f"/v1/checkpoints/{step['checkpoint']}").json()["findings"]
