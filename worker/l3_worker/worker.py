"""Runs a Celery worker with a supervisor for each device. Polling makes up for lost messages."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from celery.utils.nodenames import anon_nodename

from l3.service.backend import Backend
from l3.service.jobs.broker import WAKE
from l3.service.runner.processes import preload_engine
from l3_worker.devices import Device
from l3_worker.jobs import EngineJobs


@contextmanager
def running_worker(backend: Backend, devices: list[Device]) -> Iterator[None]:
    """Work in background threads. Leaving the block gives running jobs back to the queue.

    Celery's threads end with the process, so a process enters this once.
    """
    preload_engine()
    supervisors = [EngineJobs(backend, device) for device in devices]
    celery = backend.broker.celery
    celery.set_default()  # The pool's thread looks tasks up in the default app.

    @celery.task(name=WAKE, shared=False)
    def wake() -> None:
        any(supervisor.drain() for supervisor in supervisors)

    def wake_here() -> None:
        # A message may go to a busy worker, or wait for a broker that is down.
        threading.Thread(target=wake.run, name="wake", daemon=True).start()

    worker = celery.WorkController(
        hostname=anon_nodename(),
        pool_cls="threads",
        concurrency=len(supervisors),
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    threading.Thread(target=worker.start, name="celery", daemon=True).start()
    with ExitStack() as running:
        for supervisor in supervisors:
            running.callback(supervisor.deregister)
            running.enter_context(supervisor.ticking(wake_here))
        for supervisor in supervisors:
            running.callback(supervisor.stop)  # Stop all first, so none claims another's job.
        yield
