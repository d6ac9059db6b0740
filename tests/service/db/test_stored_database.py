import sqlite3
from contextlib import closing
from pathlib import Path

from harness import serving

from l3.core.manifest import Manifest
from l3.service.jobs.specs import JOB_SPEC


def test_a_database_of_the_first_release_is_served(tmp_path):
    with closing(sqlite3.connect(tmp_path / "l3.sqlite")) as database:
        database.executescript((Path(__file__).parent / "revision-0001.sql").read_text())
    with serving({"L3_HOME": str(tmp_path)}, "--no-worker") as server:
        datasets, jobs = server.listed("datasets"), server.listed("jobs")
        (experiment,) = server.listed("jobs", kind="experiment")
        steps = server.listed("jobs", parent=experiment["id"])
        checkpoints = server.listed("checkpoints")

    assert [(row["name"], row["status"], row["samples"]) for row in datasets] == [
        (name, "ready", 15) for name in ("dslr", "webcam", "dataset")
    ]
    assert [job["status"] for job in jobs].count("failed") == 1
    assert len(steps) == 8
    assert {JOB_SPEC.validate_python(job["spec"]).kind for job in jobs + steps} == {
        "extract",
        "train",
        "adapt",
        "evaluate",
        "experiment",
    }
    assert {Manifest.model_validate(row["manifest"]).task for row in checkpoints} == {"classify"}
    assert {(row["method"], row["domain"], row["value"]) for row in experiment["metrics"]} == {
        (method, domain, 1) for method in ("source-only", "l3") for domain in ("source", "target")
    }
