"""One Celery worker for one device, and the ticker that makes up for lost messages."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from celery.utils.nodenames import anon_nodename

from l3.service.backend import Backend
from l3.service.broker import WAKE
from l3.service.processes import preload_engine
from l3_worker.jobs import EngineJobs


@contextmanager
def running_worker(backend: Backend) -> Iterator[None]:
    """Work in background threads. Leaving the block gives a running job back to the queue.

    Celery's threads end with the process, so a process enters this once.
    """
    preload_engine()
    jobs = EngineJobs(backend)
    celery = backend.broker.celery
    celery.set_default()  # The pool's thread looks tasks up in the default app.

    @celery.task(name=WAKE, shared=False)
    def wake() -> None:
        jobs.drain()

    worker = celery.WorkController(
        hostname=anon_nodename(),
        pool_cls="threads",
        concurrency=1,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    threading.Thread(target=worker.start, name="celery", daemon=True).start()
    with jobs.ticking(backend.broker.wake):
        yield
