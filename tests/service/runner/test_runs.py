import l3
from l3.data.dataset import Dataset
from l3.service.access.allowlist import Allowlist
from l3.service.jobs.specs import ExperimentSpec, StepInfo
from l3.service.settings import ServiceSettings
from l3.service.storage.store import DatasetFiles, Store, StoredFile
from l3_worker.devices import Device
from l3_worker.reporting import report
from l3_worker.work import Work


def test_a_picture_that_cannot_be_drawn_is_a_warning_and_no_failure(shape_sets, tmp_path):
    store = Store(ServiceSettings(home=tmp_path))
    files = DatasetFiles(store, tmp_path, str(shape_sets / "source"))
    Dataset.scan(files.root).save_index(files.index)
    l3.train(files.open(), "disentangle", "source-only", {"steps": 1}).save(tmp_path / "c")
    (tmp_path / "results.png").mkdir()
    work = Work(
        spec=ExperimentSpec(task="disentangle", source="d", target="d"),
        info=StepInfo(pictured={"l3": ("c", "c")}),
        datasets={"d": files},
        checkpoints={"c": StoredFile(store, tmp_path / "c")},
        upload=[],
        allowlist=Allowlist.everything(),
        store=store,
        project="default",
        device=Device("cpu", ""),
        save_seconds=30,
        state=tmp_path,
        cache=tmp_path,
        out=tmp_path,
        is_step=False,
        runs=[],
    )
    result = report(work.spec, work, l3.Workspace())
    assert result["files"] == ["table.json", "table.csv", "table.md", "traversals.png"]
    assert "results.png could not be drawn" in result["warnings"][0]
