"""Nothing that shows or names a deleted dataset's images stays."""

import os
import shutil
from dataclasses import replace

import pytest
from local import add_folder, dataset_row, own_folder
from sqlalchemy import insert, select, update

from l3 import catalog
from l3.core.cache import ContentCache
from l3.data.dataset import Dataset
from l3.service.datasets import deletion, records
from l3.service.db.tables import Base, DatasetRow, JobRow, LogRow, job_datasets, utc_now
from l3.service.errors import NotFound
from l3.service.storage import sweeping
from l3.tasks.regress import REGRESS

NAME = "anna-at-home"
FILES = ["results.png", "predictions.json", "weights.csv", "masks.jsonl", "table.csv"]


def add_readers(backend, dataset, files=FILES, **spec):
    """A job with files and a warning, and a step of it that failed."""
    about = {"project_id": "default", "spec": spec, "attempt": 1, "kind": "experiment"}
    result = {"files": files, "warnings": [f"{NAME}.png cannot be read."]}
    with backend.database.write() as session:
        session.add(job := JobRow(**about, status="succeeded", result=result))
        session.flush()
        session.add(step := JobRow(**about, status="failed", error=NAME, parent_id=job.id))
        session.flush()
        session.add(LogRow(job_id=step.id, attempt=1, message=f"Failed: {NAME}.png is cut."))
        session.execute(insert(job_datasets).values(job_id=job.id, dataset_id=dataset))
        session.execute(update(JobRow).filter_by(id=dataset).values(idempotency_key=NAME))
    for name in files:
        backend.store.put(backend.store.output(job) / name, b"x")
    return job


def all_rows(backend):
    with backend.database.read() as session:
        # A row's own `repr` cuts long values short.
        tables = Base.metadata.sorted_tables
        return str([tuple(row) for table in tables for row in session.execute(select(table))])


@pytest.mark.parametrize("how", ["wholly", "keep_derived", "rows left behind"])
def test_no_picture_and_no_file_name_stays(backend, tmp_path, how):
    folder = own_folder(tmp_path, NAME)
    shutil.copy(folder / "images" / "000.png", folder / "images" / f"{NAME}.png")
    job = add_readers(backend, id := add_folder(backend, folder))
    assert f"images/{NAME}.png" in all_rows(backend)
    if how == "rows left behind":  # As a database of revision 0002 may have them.
        with backend.database.write() as session:
            session.execute(update(DatasetRow).values(deleted_at=utc_now()))
        backend.store.remove(backend.store.folder(dataset_row(backend, id)))
        sweeping.sweep(backend)
    else:
        records.delete(backend, "default", id, keep_derived=how == "keep_derived")
    assert NAME not in all_rows(backend)
    assert [file.name for file in backend.store.output(job).iterdir()] == ["table.csv"]
    with backend.database.read() as session:
        assert session.get_one(JobRow, job.id).result["files"] == ["table.csv"]
    stored = (file for file in backend.settings.home.rglob("*") if file.is_file())
    assert not [file for file in stored if NAME.encode() in file.read_bytes()]


def test_only_a_jobs_own_task_can_vouch_for_its_files(backend, tmp_path, monkeypatch):
    files = ["values.png", "predictions.json"]
    summaries = catalog.Output("experiment", "plugin:draw", tuple(files), shows_images=False)
    monkeypatch.setitem(catalog.TASKS, "other", replace(REGRESS, outputs=(summaries,)))
    id = add_folder(backend, own_folder(tmp_path))
    wanted = {"other": set(files), "regress": {"values.png"}, "uninstalled": set()}
    jobs = {task: add_readers(backend, id, files, task=task) for task in wanted}
    records.delete(backend, "default", id)
    left = {task: {f.name for f in backend.store.output(jobs[task]).iterdir()} for task in jobs}
    assert left == wanted


@pytest.mark.parametrize("expires", [False, True])
def test_what_was_kept_goes_on_request_or_in_time(backend, tmp_path, expires):
    folder = own_folder(tmp_path)
    first, second = (add_folder(backend, folder) for _ in range(2))
    cache = ContentCache(backend.settings.cache_of("default") / "features" / "model")
    cache.update((sample.digest, b"x") for sample in Dataset.scan(folder).samples)
    for id in (first, second):
        records.delete(backend, "default", id, keep_derived=True)
    with backend.database.write() as session:
        session.get_one(DatasetRow, first).deleted_at = utc_now().replace(year=2000, day=1)
    deletion.clear_caches(backend)
    assert len(cache.digests()) == 4
    with pytest.raises(NotFound):
        records.delete(backend, "another", second)
    if expires:
        settings = backend.settings.model_copy(update={"keep_seconds": 0})
        deletion.clear_caches(replace(backend, settings=settings))
    else:
        records.delete(backend, "default", second)
    assert not cache.digests()


def test_a_sweep_leaves_the_users_own_folders_in_the_store(backend):
    (theirs := backend.store.root / "projects" / "robot" / "arm" / "parts").mkdir(parents=True)
    os.utime(theirs, (0, 0))
    sweeping.sweep(backend)
    assert theirs.exists()
