"""Sends wake-up messages to workers. A message has no content, so it may be lost or repeated."""

import logging
import ssl
from typing import Any
from urllib.parse import parse_qsl, urlencode

from celery import Celery
from kombu.exceptions import OperationalError

from l3.service.settings import MEMORY_BROKER

WAKE = "l3.wake"

log = logging.getLogger(__name__)


class Broker:
    def __init__(self, url: str, *, worker_here: bool) -> None:
        # The in-memory broker reaches no other process. A worker elsewhere polls the queue.
        self._has_consumer = worker_here or url != MEMORY_BROKER
        address = f"{url}localhost" if url == MEMORY_BROKER else url  # With no host, kombu warns.
        address, tls = _split_tls(address)
        self.celery = Celery("l3", broker=address, set_as_current=False)
        self.celery.conf.update(
            task_default_queue="l3",
            task_ignore_result=True,
            task_acks_late=False,
            accept_content=["json"],
            worker_enable_remote_control=False,
            # In memory, acks lag by seconds, and a limit would hold the next message as long.
            worker_prefetch_multiplier=0 if url == MEMORY_BROKER else 1,
            broker_use_ssl=tls,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            broker_transport_options=(
                {"polling_interval": 0.1}
                if url == MEMORY_BROKER
                else {"socket_timeout": 5, "socket_connect_timeout": 2, "socket_keepalive": True}
            ),
        )

    def wake(self) -> None:
        """Tell a worker to look at the queue. If this fails, the worker's polling finds the job."""
        if not self._has_consumer:
            return
        try:
            with self.celery.connection_for_write() as connection:
                connection.ensure_connection(max_retries=0)
                self.celery.send_task(WAKE, connection=connection, retry=False)
        except OperationalError as error:
            log.warning("The broker cannot be reached, and queued jobs wait for it: %s", error)

    def reachable(self) -> bool:
        try:
            with self.celery.connection_for_write() as connection:
                connection.ensure_connection(max_retries=0)
        except OperationalError:
            return False
        return True


def _split_tls(url: str) -> tuple[str, dict[str, Any]]:
    """Take the `ssl_…` options out of a URL, and check the certificate unless they say not to.

    By default, kombu checks nothing, and takes a misspelt `ssl_cert_reqs` for `none`.
    """
    address, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    tls: dict[str, Any] = {k: options.pop(k) for k in list(options) if k.startswith("ssl_")}
    if not (tls or url.startswith("rediss://")):
        return url, {}
    checked = tls.get("ssl_cert_reqs", "").lower() not in ("none", "cert_none")
    tls["ssl_cert_reqs"] = ssl.CERT_REQUIRED if checked else ssl.CERT_NONE
    tls["ssl_check_hostname"] = checked and tls.get("ssl_check_hostname", "").lower() != "false"
    return f"{address}?{urlencode(options)}".removesuffix("?"), tls
