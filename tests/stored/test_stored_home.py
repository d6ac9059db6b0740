"""A home that a release wrote, and its backup, are still served whole."""

import json

import pytest
from harness import contents, l3
from stored import RELEASES, answer, differences, rows_of, serving_to, unpack


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def said(request, tmp_path):
    """Unpacks `home` and `backup`, and gives what the release's own service said of them."""
    return json.loads((unpack(request.param / "home.tar.xz", tmp_path) / "said.json").read_bytes())


def assert_serves_all(server, said):
    answers = {path: answer(server, path) for path in said["answers"]}
    assert differences(answers, said["answers"]) == []
    for key in (said["revoked"], "none"):
        assert (
            server.http.get("/v1/jobs", headers={"Authorization": f"Bearer {key}"}).status_code
            == 401
        )


def test_a_stored_home_serves_all_that_it_held_and_runs_jobs_on_it(said, tmp_path):
    # With no model hub, SAM's masks can only come from the home's cache.
    no_hub = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    with serving_to(said["key"], {"L3_HOME": str(tmp_path / "home")} | no_hub) as server:
        assert_serves_all(server, said)
        for stored in said["predictions"].values():
            job = server.client.run(**stored["spec"])
            assert differences(rows_of(server, job), stored["rows"]) == []


def test_a_stored_backup_restores_all_that_its_home_held(said, new_backend, tmp_path):
    (home := tmp_path / "restored").mkdir()
    with new_backend(home) as env:
        done = l3("restore", tmp_path / "backup", env=env)
        assert done.returncode == 0, done.stderr
        with serving_to(said["key"], env, "--no-worker") as server:
            assert_serves_all(server, said)
    # A dataset's images and index have no address of their own.
    assert contents(home / "store" / "projects") == contents(tmp_path / "home/store/projects")
