import errno
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from harness import write_shapes
from local import settings_from
from sqlalchemy import insert, select, text, update
from sqlalchemy.exc import IntegrityError

from l3.core.cache import holding
from l3.core.progress import silent
from l3.errors import HubUnreachable
from l3.service.backend import connect
from l3.service.datasets import deletion, records
from l3.service.db.tables import Base, DatasetRow, JobRow, Project, job_needs
from l3.service.errors import Misconfigured, NotFound, Unavailable
from l3.service.jobs import plan, planning, submission
from l3.service.jobs.queue import Queue
from l3.service.jobs.specs import JOB_SPEC, ExperimentSpec
from l3.service.runner.supervisor import Supervisor
from l3.service.storage import backups
from l3_api.importer import Importer
from l3_api.serializers import dataset_view, job_view


@pytest.fixture
def settings(backend_env):
    return settings_from(backend_env, max_crashes=2)


@pytest.fixture
def backend(settings):
    with connect(settings, worker_here=False) as connected:
        yield connected


def add_job(backend, parent=None, **spec):
    with backend.database.write() as session:
        session.add(job := JobRow(project_id="default", kind="train", spec=spec, parent_id=parent))
    return job.id


def stored(backend, id):
    with backend.database.read() as session:
        return session.get_one(JobRow, id)


def let_leases_lapse(backend):
    with backend.database.write() as session:
        session.execute(update(JobRow).values(lease_until=backend.database.clock - 1))


def test_migrations_match_the_tables(backend):
    with backend.database.read() as session:
        context = MigrationContext.configure(session.connection())
        assert compare_metadata(context, Base.metadata) == []


def test_a_later_releases_database_is_refused(backend, settings):
    with backend.database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(Misconfigured, match="Upgrade l3"), connect(settings):
        pass


def test_foreign_keys_hold(backend):
    with pytest.raises(IntegrityError), backend.database.write() as session:
        session.add(JobRow(project_id="missing", kind="train", spec={}))


def test_racing_workers_claim_each_job_once(backend):
    queue, ids = Queue(backend), [add_job(backend) for _ in range(30)]
    with ThreadPoolExecutor(4) as pool:
        claims = pool.map(lambda _: [job.id for job in iter(queue.claim, None)], range(4))
    assert sorted(id for claimed in claims for id in claimed) == ids


def test_an_attempt_whose_lease_lapsed_can_write_nothing(backend):
    queue, id = Queue(backend), add_job(backend)
    stale = queue.claim()
    queue.reclaim_expired()
    assert queue.claim() is None

    let_leases_lapse(backend)
    queue.reclaim_expired()
    current = queue.claim()
    backend.store.output(current).mkdir(parents=True)
    assert not queue.renew(stale)
    assert not queue.succeed(stale, {"by": "stale"}, [Project(id="stale")])
    assert not queue.fail(stale, "stale")
    assert not queue.crash(stale, "stale")
    assert not queue.release(stale)
    assert backend.store.output(current).exists()

    assert queue.succeed(current, {"by": "current"})
    assert stored(backend, id).result == {"by": "current"}
    with backend.database.read() as session:
        assert session.scalars(select(Project.id)).all() == ["default"]


def test_lapsed_leases_count_towards_the_crash_cap(backend):
    queue, id = Queue(backend), add_job(backend)
    for _ in range(2):
        assert queue.claim().id == id
        let_leases_lapse(backend)
        queue.reclaim_expired()
    assert stored(backend, id).status == "failed"
    assert "stopped answering" in stored(backend, id).error


def test_a_cancelled_job_cannot_succeed(backend):
    queue, id = Queue(backend), add_job(backend)
    job = queue.claim()
    with pytest.raises(NotFound):
        submission.cancel(backend, "another project", id)
    submission.cancel(backend, "default", id)
    assert not queue.succeed(job, {})


@pytest.fixture
def large(backend, tmp_path, monkeypatch):
    folder = write_shapes(tmp_path / "d", 30, seed=1, masks=False)
    id = records.add(backend, "default", "d", {}, folder=str(folder))
    Importer(backend).drain()
    monkeypatch.setattr(plan, "worthwhile_parts", lambda images: 2)
    return id


def test_an_experiment_shares_each_extraction_once(backend, large):
    spec = ExperimentSpec(
        task="disentangle",
        methods=["l3"],
        source=large,
        target=large,
        seeds=[1, 2],
        settings={"max_masks": 5},
    )
    steps = planning.plan_job(backend, "default", spec).steps
    parts = {step.id for step in steps if step.spec.kind == "extract"}
    assert [step.spec.settings["max_masks"] for step in steps if step.id in parts] == [5, 5]
    assert [step.info.title for step in steps if parts <= set(step.needs)] == [
        f"l3, seed {seed}: {stage}" for seed in (1, 2) for stage in ("train", "adapt")
    ]


@pytest.mark.parametrize(
    "spec", [{"kind": "extract"}, {"kind": "train", "task": "disentangle", "method": "l3"}]
)
def test_a_large_extraction_is_shared_and_then_gathered(backend, large, spec):
    whole = submission.submit(
        backend, "default", JOB_SPEC.validate_python({**spec, "dataset": large}), {}
    )
    queue = Queue(backend)

    parts = list(iter(queue.claim, None))
    assert [part.role["part"] for part in parts] == [[0, 2], [1, 2]]
    queue.succeed(parts[0], {})
    assert queue.claim() is None
    queue.succeed(parts[1], {})
    assert queue.claim().id == whole


def test_a_damaged_index_holds_up_no_deletion_and_no_backup_passes_without_files(
    backend, large, tmp_path
):
    other = records.add(
        backend, "default", "e", {}, folder=str(write_shapes(tmp_path / "e", 3, seed=0))
    )
    Importer(backend).drain()
    folders = [backend.store.output(stored(backend, id)) for id in (large, other)]
    shutil.rmtree(folders[1])
    with pytest.raises(Misconfigured, match=f"lacks the files of job {other}"):
        backups.back_up(backend, tmp_path / "backup", silent)
    mark = backend.settings.cache_of("default") / "forgotten" / large
    with holding(backend.settings.cache_of("default")):
        records.delete(backend, "default", large)
    assert not folders[0].exists()
    assert not mark.exists()
    records.delete(backend, "default", other)
    deletion.clear_caches(backend)
    assert mark.exists()


def test_a_backup_never_migrates(settings):
    with pytest.raises(Misconfigured, match="is empty"), connect(settings, revision=None):
        pass


def scripted(work, progress):
    progress("Working", 1, 2)
    if work["does"] == "hang":
        time.sleep(600)
    if work["does"] == "raise":
        raise ValueError("a \0 \udcff name")
    if work["does"] == "always crash":
        os.abort()
    if work["does"] == "find the disk full" and work["attempt"] < 4:
        raise OSError(errno.ENOSPC, "No space left on device")
    if work["does"] == "miss the hub":
        raise HubUnreachable("The hub did not answer.")
    if work["does"] == "crash once" and work["attempt"] == 1:
        os._exit(3)
    return {"attempt": work["attempt"]}


class Scripted(Supervisor):
    FUNCTION = f"{__name__}:scripted"
    INGEST = True  # For a child that does not wait for torch to load.

    def __init__(self, backend):
        super().__init__(backend)
        self.queue = Queue(backend)

    def work(self, session, job):
        return {**job.spec, "attempt": job.attempt}


def test_a_crash_is_tried_again_and_an_error_is_not(backend):
    crashing, raising = add_job(backend, does="crash once"), add_job(backend, does="raise")
    Scripted(backend).drain()
    assert stored(backend, crashing).result == {"attempt": 2}
    failed = stored(backend, raising)
    assert (failed.attempt, failed.error) == (1, r"ValueError: a \0 \udcff name")


def test_a_job_that_makes_no_progress_is_stopped(settings):
    with connect(settings.model_copy(update={"stall_seconds": 0.5})) as backend:
        id = add_job(backend, does="hang")
        Scripted(backend).drain()
        assert "no progress for 0.5 seconds" in stored(backend, id).error


def test_a_job_that_always_crashes_fails_with_its_cause_and_the_queue_goes_on(backend):
    crashing, behind = add_job(backend, does="always crash"), add_job(backend, does="nothing")
    Scripted(backend).drain()
    assert "died of SIGABRT. Gave up after attempt 2" in stored(backend, crashing).error
    assert stored(backend, behind).status == "succeeded"


def test_a_full_store_puts_a_job_off_and_is_no_crash(backend):
    id, supervisor = add_job(backend, does="find the disk full"), Scripted(backend)
    for attempt in (1, 2, 3):
        supervisor.drain()
        with backend.database.write() as session:
            job = session.get_one(JobRow, id)
            assert (job.status, job.attempt) == ("queued", attempt)
            assert "No space left" in job_view(session, job).warnings[0]
            assert job_view(session, job).error is None
            job.not_before = None
    supervisor.drain()
    assert stored(backend, id).result == {"attempt": 4}


def test_a_hub_outage_puts_a_job_off_with_its_cause_but_not_for_ever(backend):
    id, supervisor = add_job(backend, does="miss the hub"), Scripted(backend)
    supervisor.drain()
    with backend.database.write() as session:
        job = session.get_one(JobRow, id)
        assert job_view(session, job).warnings == ["Waiting to try again. The hub did not answer."]
        job.not_before, job.deferrals = None, backend.settings.hub_tries
    supervisor.drain()
    assert stored(backend, id).status == "failed"
    assert stored(backend, id).error.startswith("The hub did not answer. Gave up")


def test_an_import_that_waits_for_the_store_shows_why(backend, tmp_path):
    id = records.add(backend, "default", "d", {}, folder=str(tmp_path))
    queue = Queue(backend, ingest=True)
    queue.defer(queue.claim(), "The store is away.", tries=1)
    with backend.database.read() as session:
        view = dataset_view(session.get_one(DatasetRow, id))
    assert (view.status, view.error) == ("importing", None)
    assert view.progress.stage == "Waiting to try again. The store is away."


def test_a_success_whose_answer_was_lost_keeps_its_files(backend, monkeypatch):
    id, supervisor = add_job(backend, does="nothing"), Scripted(backend)
    succeed = supervisor.queue.succeed

    def commit_and_hang_up(*arguments):
        if succeed(*arguments):
            raise Unavailable("The connection was lost.")

    monkeypatch.setattr(supervisor.queue, "succeed", commit_and_hang_up)
    supervisor.drain()
    assert stored(backend, id).status == "succeeded"
    assert backend.store.output(stored(backend, id)).is_dir()


def test_a_long_job_that_cannot_pause_shields_none_that_can(backend):
    queue, predicting = Queue(backend), add_job(backend)
    add_job(backend)
    with backend.database.write() as session:
        session.get_one(JobRow, predicting).kind = "predict"
    longest, training = iter(queue.claim, None)
    queue.renew(longest, 9 * backend.settings.slice_seconds)
    queue.renew(training, 2 * backend.settings.slice_seconds)
    add_job(backend)
    assert queue.should_preempt(training)


def test_time_that_steps_have_had_counts_against_their_whole_job(backend):
    queue, whole = Queue(backend), add_job(backend)
    steps = [add_job(backend, parent=whole) for _ in range(2)]
    with backend.database.write() as session:
        session.execute(insert(job_needs), [{"job_id": whole, "needs_id": id} for id in steps])
    first, short = queue.claim(), add_job(backend)
    assert not queue.should_preempt(first)
    queue.renew(first, backend.settings.slice_seconds + 1)
    assert queue.should_preempt(first)
    assert [job.id for job in iter(queue.claim, None)] == [short, steps[1]]
    assert not queue.should_preempt(first)
