"""An API with no worker of its own, and `l3 worker` processes that come to harm."""

import pytest
from harness import ENDLESS, QUICK, eventually, has_ended, serving, started

from l3.client import JobFailed
from l3.service.errors import Misconfigured
from l3_worker.devices import choose_devices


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
            eventually(lambda: client.job(endless).progress.done > 300)
        assert worker.process.returncode == 0
        assert client.job(endless).status == "queued"
        reached = client.job(endless).progress.done

        with started("worker", env=env, log=tmp_path / "last.log") as worker:
            # It goes on from what it saved, which also wiped its count of crashes.
            server.training(endless, attempt=3)
            eventually(lambda: client.job(endless).progress.stage == "Training")
            first = next(x for x in client.logs(endless) if x.attempt == 3 and "Train" in x.message)
            assert int(first.message.split()[2]) > reached
            for number in (3, 4):
                server.training(endless, attempt=number)
                (attempt,) = worker.engine_processes()
                attempt.kill()
            with pytest.raises(JobFailed, match=r"was killed.*Gave up after attempt 4"):
                client.wait(endless)
            assert client.wait(behind).checkpoint == behind
        assert {path.parent.name for path in server.stored_files() if endless in path.parts} == {
            "state"
        }
        said = [line.message for line in client.logs(endless)]
        assert "The job's worker stopped answering." in said
        assert "Handed back, since its worker stops." in said


def test_a_long_job_makes_way_for_a_short_one_and_ends_as_if_it_had_not(shape_sets, tmp_path):
    settings = {"steps": 1500, "batch_size": 4}
    with serving({"L3_HOME": str(tmp_path), "L3_SLICE_SECONDS": "1"}) as server:
        client = server.client
        dataset = client.upload(shape_sets / "source").id
        long = client.submit("train", dataset=dataset, **QUICK | {"settings": settings}).id
        server.training(long)
        # Held still, it stays a long job on the fastest machine.
        (attempt,) = server.started.engine_processes()
        attempt.suspend()
        short = client.submit("train", dataset=dataset, **QUICK).id
        eventually(lambda: "Asking the job to pause" in server.started.log.read_text())
        attempt.resume()
        short, long = client.wait(short), client.wait(long)
        assert short.finished_at < long.finished_at
        assert long.attempt == 2
        unbroken = client.run("train", dataset=dataset, **QUICK | {"settings": settings})
        files = [client.download_checkpoint(job.id, tmp_path / job.id) for job in (long, unbroken)]
    assert files[0].read_bytes() == files[1].read_bytes()


def test_each_named_device_runs_a_job_and_is_listed(shape_sets, tmp_path):
    with serving({"L3_HOME": str(tmp_path)}, "--devices", "cpu,cpu") as server:
        dataset = server.client.upload(shape_sets / "source").id
        ids = {server.client.submit("train", dataset=dataset, **ENDLESS).id for _ in range(2)}
        for id in ids:
            server.training(id)
        assert {worker.job for worker in server.client.workers()} == ids
        assert "l3_workers 2.0" in server.http.get("/metrics").text


def test_devices_are_every_gpu_unless_some_are_named():
    def names(*wanted, gpus=("A", "B", "C")):
        return [device.name for device in choose_devices(list(wanted), list(gpus), 8)]

    assert names() == ["cuda:0", "cuda:1", "cuda:2"]
    assert names("2", "cuda:0") == ["cuda:2", "cuda:0"]
    assert names(gpus=()) == ["cpu"]
    with pytest.raises(Misconfigured, match="no device 'cuda:3'"):
        names("3")
