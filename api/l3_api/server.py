"""Serves the API on uvicorn."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from l3.service.backend import Backend
from l3.service.errors import Misconfigured
from l3.service.settings import ServiceSettings
from l3_api.app import create_app
from l3_api.guard import is_loopback
from l3_api.importer import Importer
from l3_api.inference import Inference


def listen(settings: ServiceSettings, host: str, port: int) -> socket.socket:
    """Port 0 takes any that is free."""
    if settings.api_key is None and not is_loopback(host):
        raise Misconfigured(
            f"--host {host!r} would let anyone on the network use this machine. Set L3_API_KEY "
            "first, or keep to 127.0.0.1."
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise Misconfigured(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def running_api(backend: Backend, listener: socket.socket) -> Iterator[str]:
    """Serve in background threads for the length of the block. Gives the URL."""
    importer, inference = Importer(backend), Inference(backend.settings)
    app = create_app(backend, importer, inference)
    config = uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=3)
    server = uvicorn.Server(config)
    host, port = listener.getsockname()[:2]
    thread = threading.Thread(target=server.run, args=([listener],), name="api", daemon=True)
    with importer.ticking(importer.drain):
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
