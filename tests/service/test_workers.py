"""An API with no worker of its own, and `l3 worker` processes that come to harm."""

import pytest
from harness import ENDLESS, QUICK, eventually, has_ended, serving, started

from l3.client import JobFailed


def test_jobs_survive_their_workers(backend_env, shape_sets, tmp_path):
    env = {**backend_env, "L3_LEASE_SECONDS": "3", "L3_MAX_CRASHES": "2"}
    with serving(env, "--no-worker") as server:
        client = server.client
        dataset = client.upload(shape_sets / "source").id
        endless = client.submit("train", dataset=dataset, **ENDLESS).id
        behind = client.submit("train", dataset=dataset, **QUICK).id

        with started("worker", env=env, log=tmp_path / "killed.log") as worker:
            server.training(endless, attempt=1)
            orphans = worker.descendants()
            worker.process.kill()
            eventually(lambda: all(map(has_ended, orphans)))

        # Asked to stop, a worker gives its job back, and that is not counted as a crash.
        with started("worker", env=env, log=tmp_path / "stopped.log") as worker:
            server.training(endless, attempt=2)
        assert worker.process.returncode == 0
        assert client.job(endless).status == "queued"

        with started("worker", env=env, log=tmp_path / "last.log") as worker:
            server.training(endless, attempt=3)
            (attempt,) = worker.engine_processes()
            attempt.kill()
            with pytest.raises(JobFailed, match=r"was killed.*Gave up after attempt 3"):
                client.wait(endless)
            assert client.wait(behind).checkpoint == behind
        assert not [path for path in server.stored_files() if endless in path.parts]
