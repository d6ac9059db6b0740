"""Wake-ups for workers. A message carries nothing, so losing or doubling one does no harm."""

import logging

from celery import Celery
from kombu.exceptions import OperationalError

from l3.service.settings import MEMORY_BROKER

WAKE = "l3.wake"

log = logging.getLogger(__name__)


class Broker:
    def __init__(self, url: str, *, worker_here: bool) -> None:
        # Messages in memory reach no other process: there, the worker's ticker does it all.
        self._heard = worker_here or url != MEMORY_BROKER
        address = f"{url}localhost" if url == MEMORY_BROKER else url  # With no host, kombu warns.
        self.celery = Celery("l3", broker=address, set_as_current=False)
        self.celery.conf.update(
            task_default_queue="l3",
            task_ignore_result=True,
            task_acks_late=False,
            accept_content=["json"],
            worker_enable_remote_control=False,
            # In memory, acks lag by seconds, and a limit would hold the next message as long.
            worker_prefetch_multiplier=0 if url == MEMORY_BROKER else 1,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            broker_transport_options=(
                {"polling_interval": 0.1}
                if url == MEMORY_BROKER
                else {"socket_timeout": 5, "socket_connect_timeout": 2, "socket_keepalive": True}
            ),
        )

    def wake(self) -> None:
        """Tell a worker to look at the queue. If this fails, a ticker does it later."""
        if not self._heard:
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
