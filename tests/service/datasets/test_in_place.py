"""Folders that are read in place: their links, and changes after they were added."""

import os
import shutil
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
from harness import QUICK, serving, write_shapes
from local import add_folder, dataset_row, own_folder

from l3.client import JobFailed
from l3.core.progress import silent
from l3.data.options import NO_OPTIONS
from l3.errors import InvalidDataset
from l3.service.access.allowlist import Allowlist
from l3.service.datasets import in_place
from l3.service.errors import Forbidden
from l3.service.jobs.specs import ExtractSpec
from l3_worker.inputs import check_and_run


@pytest.fixture(scope="module")
def new_backend():
    """Nothing here depends on the database."""
    return lambda home: nullcontext({"L3_HOME": str(home)})


def check(backend, id, **changes):
    files = replace(backend.store.dataset(dataset_row(backend, id)), **changes)
    allowlist, cache = (
        Allowlist.of(backend.settings, "default"),
        backend.settings.cache_of("default"),
    )
    in_place.check_unchanged(files, allowlist, cache, silent)


def link(path, target):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
    path.symlink_to(target)


def rewrite_label(folder):
    """With the same size and time of modification."""
    table, before = folder / "metadata.csv", (folder / "metadata.csv").stat()
    text = table.read_text()
    table.write_text(text[:-1] + ("0" if text[-1] != "0" else "1"))
    os.utime(table, ns=(before.st_atime_ns, before.st_mtime_ns))


def remove_last_image(folder):
    for kind in ("images", "masks"):
        (folder / kind / "003.png").unlink()
    (folder / "metadata.csv").write_text((folder / "metadata.csv").read_text().rpartition("\n")[0])


def copier(source, target):
    return lambda folder: shutil.copy(folder / source, folder / target)


@pytest.mark.parametrize("stamped", [True, False])
@pytest.mark.parametrize(
    ("change", "said"),
    [
        (copier("images/001.png", "images/000.png"), "images/000.png has changed"),
        (copier("images/001.png", "images/new.png"), "images/new.png is new"),
        (remove_last_image, "images/003.png is gone"),
        (rewrite_label, "labels, masks"),
        (lambda folder: (folder / "metadata.csv").unlink(), "labels, masks"),
        (copier("masks/001.png", "masks/000.png"), "labels, masks"),
        (shutil.rmtree, "cannot be read"),
    ],
)
def test_a_changed_folder_is_refused(backend, tmp_path, change, said, stamped):
    id = add_folder(backend, folder := own_folder(tmp_path))
    as_stored = {} if stamped else {"stamp": None}
    check(backend, id, **as_stored)
    change(folder)
    with pytest.raises(InvalidDataset, match=f"has changed since.*{said}"):
        check(backend, id, **as_stored)


def test_a_folder_is_read_again_only_once_after_it_was_touched(backend, tmp_path, monkeypatch):
    id, read, reads = add_folder(backend, folder := own_folder(tmp_path)), in_place.read_dataset, []
    monkeypatch.setattr(in_place, "read_dataset", lambda *given: reads.append(1) or read(*given))
    check(backend, id)
    check(backend, id, stamp=None)
    assert not reads
    (folder / "images" / "000.png").touch()
    (folder / "README.md").write_text("Squares.")
    check(backend, id)
    check(backend, id)
    assert len(reads) == 1


@pytest.mark.parametrize("later", [False, True])
@pytest.mark.parametrize("name", ["images/000.png", "images", "metadata.csv", "masks/000.png", "x"])
def test_no_link_leads_to_another_project(backend, tmp_path, name, later):
    theirs = write_shapes(tmp_path / "data" / "theirs", 4, seed=0)
    folder = own_folder(tmp_path)
    id = add_folder(backend, folder) if later else None
    link(folder / name, theirs / name)
    with pytest.raises(Forbidden, match=f"{name} is a symbolic link"):
        check(backend, id) if later else add_folder(backend, folder)


def test_the_folder_itself_cannot_become_a_link(backend, tmp_path):
    id = add_folder(backend, folder := own_folder(tmp_path))
    link(folder, write_shapes(tmp_path / "data" / "theirs", 4, seed=0))
    with pytest.raises(Forbidden):
        check(backend, id)


def test_a_link_that_is_there_only_while_images_are_read_is_noticed(backend, tmp_path):
    theirs = write_shapes(tmp_path / "data" / "theirs", 4, seed=1)
    image = (folder := own_folder(tmp_path)) / "images" / "000.png"

    def swap(stage, done, total):
        if stage == "Reading images" and not done:
            link(image, theirs / "images" / "000.png")
        elif stage == "Reading images":
            image.unlink()
            shutil.copy(folder / "images" / "001.png", image)

    with pytest.raises(InvalidDataset, match="while the folder was read"):
        add_folder(backend, folder, swap)


def test_links_within_the_project_are_followed_and_local_commands_follow_any(backend, tmp_path):
    folder = own_folder(tmp_path)
    link(folder / "images", own_folder(tmp_path, "beside") / "images")
    check(backend, id := add_folder(backend, folder))
    assert dataset_row(backend, id).job.result["samples"] == 4
    link(folder / "images", write_shapes(tmp_path / "elsewhere", 4, seed=0) / "images")
    with in_place.confined(folder, Allowlist.everything(), silent):
        assert len(in_place.read_dataset(folder, NO_OPTIONS, silent)) == 4


def test_no_link_leads_out_of_a_models_folder(backend, tmp_path):
    (model := tmp_path / "data" / "default" / "model").mkdir(parents=True)
    (model / "config.json").write_text("{}")
    allowlist = Allowlist.of(backend.settings, "default")
    assert allowlist.settings({"segmenter_weights": str(model)})
    for name in ("model.safetensors", "preprocessor_config.json"):
        link(model / name, tmp_path / "data" / "theirs" / name)
    with pytest.raises(Forbidden, match=r"model\.safetensors"):
        allowlist.settings({"segmenter_weights": str(model)})
    with pytest.raises(Forbidden, match="preprocessor_config"):
        allowlist.model_path("arch", str(model / "config.json"))


def test_weights_that_become_a_link_after_submission_are_not_read(backend, tmp_path):
    (weights := own_folder(tmp_path) / "sam.pth").touch()
    allowlist = Allowlist.of(backend.settings, "default")
    spec = ExtractSpec(
        dataset="d", settings=allowlist.settings({"segmenter_weights": str(weights)})
    )
    link(weights, tmp_path / "data" / "theirs" / "sam.pth")
    with pytest.raises(Forbidden, match=r"sam\.pth"):
        check_and_run(SimpleNamespace(spec=spec, allowlist=allowlist, datasets_read=[]), silent)


def test_no_kind_of_job_answers_for_a_folder_that_has_changed(tmp_path):
    folder = write_shapes(tmp_path / "data", 24, seed=5)
    with serving({"L3_HOME": str(tmp_path), "L3_ALLOWED_FOLDER": str(folder)}) as server:
        client = server.client
        id = client.add_folder(folder).id
        trained = {"checkpoint": client.run("train", dataset=id, **QUICK).id}
        shutil.copy(folder / "images" / "001.png", folder / "images" / "new.png")
        for kind, spec in {"predict": trained, "evaluate": trained, "train": QUICK}.items():
            with pytest.raises(JobFailed, match=r"new\.png is new"):
                client.run(kind, dataset=id, **spec)
        assert client.run("predict", dataset=client.add_folder(folder).id, **trained).files
        assert "new.png" not in server.started.log.read_text()
