"""What l3 keeps is private to its owner, and the user's own files stay as they are."""

import os
import stat

import pytest

from l3.core.atomic import write_atomically
from l3.core.cache import ContentCache, holding
from l3.core.progress import silent
from l3.resuming import Resumption
from l3.service.backend import connect
from l3.service.db.tables import Project
from l3.service.settings import ServiceSettings
from l3.service.storage import backups, restoring


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def readable_by_others(folder):
    """The names of the files under a folder that another user could open."""
    found = set()
    for path in folder.iterdir():
        if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            found |= readable_by_others(path) if path.is_dir() else {path.name}
    return found


def fill(settings):
    for folder in ("runs/a", "training"):
        write_atomically(settings.home / folder / "state", b"x")
    write_atomically(settings.store_folder / "projects" / "default" / "image.png", b"x")
    write_atomically(settings.cache_of("default") / "students" / "student", b"x")


@pytest.mark.parametrize("was_filled", [False, True])
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_command_closes_the_home(tmp_path, monkeypatch, was_filled, is_shared):
    monkeypatch.setenv("L3_HOME", str(home := tmp_path / "home"))
    if is_shared:
        write_atomically(home / "notes.txt", b"mine")
    if was_filled:
        fill(ServiceSettings())
        for name in ("l3.sqlite", "l3.sqlite-journal"):
            (home / name).touch()
        assert "image.png" in readable_by_others(tmp_path)
    settings = ServiceSettings.from_environment()
    with holding(cache := settings.cache_of("default")):
        write_atomically(cache / "students" / "other", b"x")
        write_atomically(home / "training" / "other", b"x")
        write_atomically(home / "runs" / "b" / "other", b"x")
    assert readable_by_others(tmp_path) == ({"notes.txt"} if is_shared else set())


@pytest.mark.parametrize("was_filled", [False, True])
def test_a_database_store_and_cache_outside_the_home_are_private(tmp_path, was_filled):
    write_atomically((disk := tmp_path / "disk") / "notes.txt", b"mine")
    settings = ServiceSettings(
        home=tmp_path / "home",
        database_url=f"sqlite:///{disk}/jobs.db",
        store_url=str(disk),
        cache_dir=disk,
    )
    if was_filled:
        fill(settings)
        (disk / "jobs.db").touch()
    with connect(settings) as backend, backend.database.write() as session:
        session.add(Project(id="lab"))
        session.flush()
        backend.store.put(disk / "projects" / "lab" / "image.png", b"x")
        assert (disk / "jobs.db-journal").exists()
        assert readable_by_others(tmp_path) == {"notes.txt"}


def test_a_backup_and_a_restored_home_are_private(tmp_path):
    (backup := tmp_path / "backup").mkdir()
    with connect(ServiceSettings(home=tmp_path / "home")) as backend:
        backups.back_up(backend, backup, silent)
    restoring.restore(ServiceSettings(home=tmp_path / "restored"), backup, silent)
    assert readable_by_others(tmp_path) == readable_by_others(backup) == set()


def test_the_engines_cache_and_saved_training_are_private(tmp_path):
    ContentCache(tmp_path / "features").update([("00" * 32, b"x")])
    resumption = Resumption(tmp_path)
    resumption.save(resumption.next_file("Training"), {"step": 1})
    assert len(list(tmp_path.iterdir())) == 2
    assert readable_by_others(tmp_path) == set()
