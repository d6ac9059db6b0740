"""Forwards predictions to the inference process, which starts at the first one."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from l3.service.errors import Unavailable
from l3.service.processes import Child
from l3.service.settings import ServiceSettings


class Inference:
    def __init__(self, settings: ServiceSettings) -> None:
        self._settings = settings
        self._places = threading.Semaphore(settings.inference_queue)
        self._turn = threading.Lock()
        self._child: Child | None = None

    @contextmanager
    def place(self) -> Iterator[None]:
        """A place in the queue. Taken before the body is read, it bounds memory too."""
        if not self._places.acquire(blocking=False):
            raise Unavailable(
                f"The inference queue is full ({self._settings.inference_queue} requests). "
                "Try again, or submit a predict job."
            )
        try:
            yield
        finally:
            self._places.release()

    def predict(
        self, checkpoint: Path, files: list[tuple[str, bytes]], options: dict[str, Any]
    ) -> list[dict[str, Any]]:
        with self._turn:
            answer = self._ask(checkpoint, files, options)
            if isinstance(answer, RuntimeError):
                self.stop()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()

    def _ask(
        self, checkpoint: Path, files: list[tuple[str, bytes]], options: dict[str, Any]
    ) -> Any:
        if self._child is None or not self._child.alive:
            kept = self._settings.inference_checkpoints
            self._child = Child("l3_worker.inference:serve", kept, engine=True)
        child, seconds = self._child, self._settings.inference_seconds
        try:
            child.pipe.send((checkpoint, files, options))
            if child.pipe.poll(seconds):
                return child.pipe.recv()
            cause = f"took over {seconds:g} seconds"
        except (EOFError, ConnectionError):
            cause = child.cause_of_death()
        self.stop()
        raise Unavailable(f"The inference process {cause}. Try again, with fewer images.")
