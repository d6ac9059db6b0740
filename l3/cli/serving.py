"""The service's processes, and the service that `l3 run` embeds."""

import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sqlalchemy import update

from l3.cli.output import say
from l3.client import Client
from l3.core.cache import holding
from l3.core.eviction import leased
from l3.service.backend import connect
from l3.service.db.tables import JobRow
from l3.service.logs import log_to_stderr
from l3.service.runner.processes import preload_engine
from l3.service.settings import DEFAULT_PROJECT, MEMORY_BROKER, ServiceSettings
from l3.service.storage.sweeping import sweeping
from l3_api.server import listen, running_api
from l3_worker.devices import find_devices
from l3_worker.worker import running_worker


def serve(host: str, port: int, devices: str | None, *, worker: bool, only_inference: bool) -> None:
    settings = ServiceSettings.from_environment()
    if only_inference:
        settings = settings.model_copy(update={"inference_url": None})
    log_to_stderr(settings)
    with suppress(KeyboardInterrupt), ExitStack() as parts:
        backend = parts.enter_context(connect(settings, worker_here=worker))
        listener = parts.enter_context(listen(backend, host, port))
        preload_engine()
        # Inference picks the first GPU by itself, so the API need not wait for device discovery.
        found = find_devices(devices) if devices else None
        api = running_api(
            backend, listener, found[0] if found else None, only_inference=only_inference
        )
        url = parts.enter_context(api)
        parts.enter_context(sweeping(backend, store=not only_inference))
        say(f"Serving on {url}, with files in {settings.store_folder}. Ctrl-C stops it.")
        if worker:
            parts.enter_context(running_worker(backend, found or find_devices(None)))
        _wait_for_interrupt()


def work(devices: str | None) -> None:
    settings = ServiceSettings.from_environment()
    log_to_stderr(settings)
    with suppress(KeyboardInterrupt), connect(settings) as backend:
        found = find_devices(devices)
        with running_worker(backend, found), sweeping(backend, store=False):
            say(f"Waiting for jobs on {', '.join(d.name for d in found)}. Ctrl-C stops it.")
            _wait_for_interrupt()


@contextmanager
def embedded(settings: ServiceSettings, home: Path, devices: str | None) -> Iterator[Client]:
    """Run a private service with its own database, store, port and key, and yield its client.

    It shares only the cache with other commands, so neither side can take the other's jobs.
    """
    own = settings.model_copy(
        update={
            "home": home,
            "database_url": None,
            "broker_url": MEMORY_BROKER,
            "store_url": None,
            "inference_url": None,
            "cache_dir": settings.cache_folder,
            "api_key": secrets.token_urlsafe(),
            "allowed_folder": Path("/"),
            "allowed_models": ("*",),
            # No one else calls this API, and a nice job gets a quarter of a busy core.
            "niceness": 0,
            # Someone is waiting at a terminal, and repeating the command resumes the job.
            "hub_tries": settings.hub_tries if "hub_tries" in settings.model_fields_set else 3,
        }
    )
    preload_engine()
    cache = settings.cache_of(DEFAULT_PROJECT)
    with holding(cache), leased(cache, settings.cache_bytes), connect(own) as backend:
        with backend.database.write() as session:  # Requeue the jobs of a killed command.
            session.execute(update(JobRow).filter_by(status="running").values(status="queued"))
        with (
            listen(backend, "127.0.0.1", 0) as listener,
            running_api(backend, listener, None) as url,
            running_worker(backend, find_devices(devices)),
            Client(url, own.api_key, use_proxies=False) as client,
        ):
            yield client


def _wait_for_interrupt() -> None:
    while True:
        time.sleep(1)
