"""Hands predictions to the inference process. Requests that wait together go as one batch."""

import asyncio
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from l3.service.errors import TooMany, Unavailable
from l3.service.runner.processes import Child
from l3.service.settings import ServiceSettings
from l3_worker.devices import Device

BATCH_IMAGES, BATCH_BYTES = 64, 64 * 2**20
Predictions = list[dict[str, Any]]


@dataclass(frozen=True)
class _Request:
    checkpoint: Path
    files: list[tuple[str, bytes]]
    options: dict[str, Any]
    answer: Future[Predictions] = field(default_factory=Future)


class Inference:
    """Queues prediction requests, and starts the inference process when it is needed."""

    def __init__(self, settings: ServiceSettings, device: Device | None) -> None:
        """If `device` is None, inference uses the first GPU, or else the CPU."""
        self._settings, self._device = settings, device
        self.in_flight = 0
        self._waiting: deque[_Request] = deque()
        self._changed = threading.Condition()
        self._child: Child | None = None
        threading.Thread(target=self._serve, name="inference", daemon=True).start()

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Hold a slot in the queue. Taking it before the body is read also bounds memory use."""
        if self.in_flight >= self._settings.inference_queue:
            raise TooMany(
                f"The inference queue is full ({self._settings.inference_queue} requests). "
                "Try again, or submit a predict job."
            )
        self.in_flight += 1
        try:
            yield
        finally:
            self.in_flight -= 1

    async def predict(
        self, checkpoint: Path, files: list[tuple[str, bytes]], options: dict[str, Any]
    ) -> Predictions:
        with self._changed:
            self._waiting.append(request := _Request(checkpoint, files, options))
            self._changed.notify()
        return await asyncio.wrap_future(request.answer)

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()

    def _serve(self) -> None:
        while True:
            if batch := [r for r in self._next_batch() if r.answer.set_running_or_notify_cancel()]:
                self._answer(batch)

    def _next_batch(self) -> list[_Request]:
        """Take the oldest request, and later ones that have the same checkpoint and options."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting)
            first, batch, images, size = self._waiting[0], [], 0, 0
            for _ in range(len(self._waiting)):
                request = self._waiting.popleft()
                alike = (request.checkpoint, request.options) == (first.checkpoint, first.options)
                if alike and images < BATCH_IMAGES and size < BATCH_BYTES:
                    batch.append(request)
                    images += len(request.files)
                    size += sum(len(content) for _, content in request.files)
                else:
                    self._waiting.append(request)
        return batch

    def _answer(self, batch: list[_Request]) -> None:
        try:
            answers = self._ask(batch)
        except Exception as error:
            self.stop()
            if len(batch) == 1:
                return batch[0].answer.set_exception(error)
            for request in batch:  # Only the request that brought the process down should fail.
                self._answer([request])
            return
        for request, answer in zip(batch, answers, strict=True):
            if isinstance(answer, Exception):
                request.answer.set_exception(answer)
            else:
                request.answer.set_result(answer)

    def _ask(self, batch: list[_Request]) -> list[Predictions | Exception]:
        if self._child is None or not self._child.alive:
            kept = self._settings.inference_checkpoints
            self._child = Child("l3_worker.inference:serve", kept, self._device, engine=True)
        child, seconds = self._child, self._settings.inference_seconds
        try:
            child.pipe.send((batch[0].checkpoint, [r.files for r in batch], batch[0].options))
            if child.pipe.poll(seconds):
                if isinstance(answers := child.pipe.recv(), Exception):
                    raise answers
                return answers
            cause = f"took over {seconds:g} seconds"
        except (EOFError, ConnectionError):
            cause = child.cause_of_death()
        raise Unavailable(f"The inference process {cause}. Try again, with fewer images.")
