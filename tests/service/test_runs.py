import l3
from l3.data.dataset import Dataset
from l3.progress import silent
from l3.service.specs import ExperimentSpec, Role
from l3.service.store import DatasetFiles
from l3_worker import runs
from l3_worker.work import Work


def test_a_picture_that_cannot_be_drawn_is_a_warning_and_no_failure(shape_sets, tmp_path):
    files = DatasetFiles(shape_sets / "source", tmp_path / "index")
    Dataset.scan(files.root).save_index(files.index)
    l3.train(files.open(), "disentangle", "source-only", {"steps": 1}).save(tmp_path / "c")
    (tmp_path / "results.png").mkdir()
    work = Work(
        spec=ExperimentSpec(task="disentangle", source="d", target="d"),
        role=Role(pictured={"l3": ("c", "c")}),
        datasets={"d": files},
        checkpoints={"c": tmp_path / "c"},
        cache=tmp_path,
        out=tmp_path,
        is_step=False,
        runs=[],
    )
    result = runs.run(work, silent)
    assert result["files"] == ["table.json", "table.csv", "table.md", "traversals.png"]
    assert "results.png could not be drawn" in result["warnings"][0]
