"""The service as `l3 serve` and `l3 worker` run it, and as `l3 run` embeds it."""

import logging
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from l3.cli.output import say
from l3.client import Client
from l3.service.backend import connect
from l3.service.processes import preload_engine
from l3.service.settings import MEMORY_BROKER, ServiceSettings
from l3_api.server import listen, running_api
from l3_worker.worker import running_worker


def serve(host: str, port: int, *, worker: bool) -> None:
    settings = ServiceSettings.from_environment()
    _log_to_stderr()
    with suppress(KeyboardInterrupt), ExitStack() as parts:
        listener = parts.enter_context(listen(settings, host, port))
        backend = parts.enter_context(connect(settings, worker_here=worker))
        preload_engine()
        url = parts.enter_context(running_api(backend, listener))
        if worker:
            parts.enter_context(running_worker(backend))
        say(f"Serving on {url}, with files in {settings.store_folder}. Ctrl-C stops it.")
        _wait_for_interrupt()


def work() -> None:
    settings = ServiceSettings.from_environment()
    _log_to_stderr()
    with suppress(KeyboardInterrupt), connect(settings) as backend, running_worker(backend):
        say("Waiting for jobs. Ctrl-C stops it.")
        _wait_for_interrupt()


@contextmanager
def embedded(settings: ServiceSettings) -> Iterator[Client]:
    """A service for this command alone, with its own database, store, port and key.

    It shares only the cache with other commands, so neither side can take the other's jobs.
    """
    with tempfile.TemporaryDirectory(prefix="l3-", ignore_cleanup_errors=True) as home:
        own = settings.model_copy(
            update={
                "home": Path(home),
                "database_url": None,
                "broker_url": MEMORY_BROKER,
                "store_url": None,
                "cache_dir": settings.cache_folder,
                "api_key": secrets.token_urlsafe(),
                "allowed_folder": Path("/"),
            }
        )
        with (
            listen(own, "127.0.0.1", 0) as listener,
            connect(own) as backend,
            running_api(backend, listener) as url,
            running_worker(backend),
            Client(url, own.api_key, use_proxies=False) as client,
        ):
            yield client


def _log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("l3").setLevel(logging.INFO)


def _wait_for_interrupt() -> None:
    while True:
        time.sleep(1)
