"""Backups that are taken while things change, and restores into a store that holds files."""

import io
import shutil
import tarfile
from pathlib import Path

import pytest
from harness import contents
from local import dataset_row, own_folder, run_import

from l3.core.progress import silent
from l3.errors import L3Error
from l3.service.backend import connect
from l3.service.datasets import records
from l3.service.errors import Conflict
from l3.service.settings import ServiceSettings
from l3.service.storage import backups, restoring, uploads


def queue_upload(backend, folder):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.add(folder, ".")
    row = uploads.begin(backend, "default", packed.tell())
    (part := uploads.new_part(backend, row)).write_bytes(packed.getvalue())
    uploads.append(backend, row, part)
    return records.add(backend, "default", folder.name, {}, upload=row.id)


@pytest.fixture
def two(backend, tmp_path):
    for seed in (1, 2):
        queue_upload(backend, own_folder(tmp_path, f"set{seed}", seed))
    return run_import(backend), run_import(backend)


def back_up_while(backend, out, change):
    """Makes the change once the tables have been read, before any file is copied."""
    changes, copy_all = [change], backups._copy_all
    with pytest.MonkeyPatch.context() as patch:

        def late(*arguments):
            while changes:
                changes.pop()()
            return copy_all(*arguments)

        patch.setattr(backups, "_copy_all", late)
        backups.back_up(backend, out, silent)


def restored(tmp_path):
    settings = ServiceSettings(home=tmp_path / "restored")
    assert restoring.restore(settings, tmp_path / "backup", silent) == []
    return connect(settings, worker_here=False)


def images_of(backend, id):
    dataset = backend.store.dataset(dataset_row(backend, id)).open()
    return [dataset.image(row) for row in range(len(dataset))]


@pytest.mark.parametrize("half_done", [False, True])
def test_a_dataset_that_is_deleted_during_a_backup_is_restored_as_deleted(
    backend, two, tmp_path, monkeypatch, half_done
):
    gone, kept = two
    if half_done:
        image = backend.store.dataset(dataset_row(backend, gone)).root / "images" / "000.png"
        monkeypatch.setattr(records.deletion, "remove", lambda *given: image.unlink())
    back_up_while(backend, tmp_path / "backup", lambda: records.delete(backend, "default", gone))
    monkeypatch.undo()
    assert not list((tmp_path / "backup").rglob(f"{gone}/**/*.png"))
    with restored(tmp_path) as there:
        assert dataset_row(there, gone).deleted_at
        assert "report" not in dataset_row(there, gone).job.result
        assert len(images_of(there, kept)) == 4


@pytest.mark.parametrize("finishes", [False, True])
def test_an_import_that_a_backup_overlaps_is_restored_whole(backend, tmp_path, finishes):
    id = queue_upload(backend, own_folder(tmp_path))
    back_up_while(backend, tmp_path / "backup", lambda: finishes and run_import(backend))
    with restored(tmp_path) as there:
        if not finishes:
            run_import(there)
        assert len(images_of(there, id)) == 4


@pytest.mark.parametrize("lacking", ["", "files/images/002.png"])
def test_a_dataset_whose_files_a_backup_lacks_is_not_restored_as_ready(
    backend, two, tmp_path, lacking
):
    backups.back_up(backend, backup := tmp_path / "backup", silent)
    path = backup / "projects" / "default" / two[0] / "1" / lacking
    path.unlink() if lacking else shutil.rmtree(path)
    settings = ServiceSettings(home=tmp_path / "restored")
    assert restoring.restore(settings, backup, silent) == ["set1"]
    with connect(settings, worker_here=False) as there:
        assert [dataset_row(there, id).status for id in two] == ["failed", "ready"]


def test_a_restore_replaces_no_file_and_can_be_tried_again(backend, two, tmp_path):
    backups.back_up(backend, backup := tmp_path / "backup", silent)
    theirs = tmp_path / "restored" / "store" / "projects" / "default" / two[1] / "1" / "index"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("mine")
    with pytest.raises(Conflict, match="left as it is"), restored(tmp_path):
        pass
    assert theirs.read_text() == "mine"
    theirs.unlink()
    with restored(tmp_path) as there:
        assert contents(there.store.root / "projects") == contents(backup / "projects")


def test_a_backup_replaces_no_file_that_appears_in_its_folder(backend, tmp_path):
    theirs = tmp_path / "backup" / "backup.json"
    with pytest.raises(L3Error, match="appeared meanwhile"):
        back_up_while(backend, theirs.parent, lambda: theirs.write_text("mine"))
    assert contents(theirs.parent) == {Path(theirs.name): b"mine"}
