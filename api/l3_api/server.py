"""Serves the API on uvicorn."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import uvicorn

from l3.service.access import keys
from l3.service.backend import Backend
from l3.service.errors import Misconfigured
from l3_api.app import create_app
from l3_api.guard import is_loopback
from l3_api.importer import Importer
from l3_api.inference import Inference
from l3_worker.devices import Device

IMPORTERS = 2
"""The number of datasets imported at once, so that a large one does not hold up small ones."""


def listen(backend: Backend, host: str, port: int) -> socket.socket:
    """Open the listening socket. Port 0 picks any free port."""
    if backend.settings.api_key is None and not is_loopback(host):
        with backend.database.read() as session:
            if not keys.any_exist(session):
                raise Misconfigured(
                    f"--host {host!r} would let anyone on the network use this machine. Make a key "
                    "first, with `l3 keys create` or L3_API_KEY, or keep to 127.0.0.1."
                )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise Misconfigured(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def running_api(
    backend: Backend,
    listener: socket.socket,
    device: Device | None,
    *,
    only_inference: bool = False,
) -> Iterator[str]:
    """Serve in background threads for the length of the block, and yield the server's URL."""
    importers = [Importer(backend) for _ in range(0 if only_inference else IMPORTERS)]
    host, port = listener.getsockname()[:2]
    inference = Inference(backend.settings, device)
    app = create_app(backend, importers, inference, on_loopback=is_loopback(host))
    config = uvicorn.Config(
        app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=3
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="api", daemon=True)
    with ExitStack() as importing:
        for importer in importers:
            importing.enter_context(importer.ticking(importer.drain))
        thread.start()
        try:
            while not server.started:
                if not thread.is_alive():
                    raise Misconfigured("The API did not start. The log above has the cause.")
                time.sleep(0.01)
            yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        finally:
            server.should_exit = True
            thread.join(5)
            inference.stop()
