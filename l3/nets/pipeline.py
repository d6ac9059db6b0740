"""The input pipeline decodes images in parallel and ahead of time, and batches them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from threading import Thread
from typing import Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from l3.core.cores import usable_cores

T = TypeVar("T")
R = TypeVar("R")
Frame = NDArray[np.uint8]
"""A frame is an image as a network takes it: (height, width, 3) bytes."""

MOST_THREADS = 16
MOST_IN_A_BATCH = 256
MEMORY_PER_FRAME_BYTE = 1000
"""A base-sized network needs well under this many bytes of a GPU for each byte of its frame."""


class Batched(Protocol):
    batch_size: int


def threads_for(device: torch.device) -> int:
    """Return how many threads to decode on. Beside a CPU network, they share its cores."""
    cores = torch.get_num_threads() if device.type == "cpu" else usable_cores()
    return min(cores, MOST_THREADS)


def prefetched(
    function: Callable[[T], R], items: Iterable[T], threads: int, ahead: int = 0
) -> Iterator[R]:
    """Map `function` over the items in order, on threads that work a bounded number ahead."""
    with _single_threaded_pool(threads) as pool:
        submitted = (pool.submit(function, item) for item in items)
        waiting = deque(islice(submitted, max(ahead, 4 * threads)))
        while waiting:
            yield waiting.popleft().result()
            waiting.extend(islice(submitted, 1))


def in_batches(
    run: Callable[[Sequence[T]], Iterable[R]], items: Iterable[T], owner: Batched
) -> Iterator[R]:
    """Yield `run`'s result for each item. The owner's batch size halves if memory runs out."""
    remaining, held = iter(items), list[T]()
    while held := held + list(islice(remaining, max(owner.batch_size - len(held), 0))):
        batch = held[: owner.batch_size]
        try:
            results = list(run(batch))
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
            owner.batch_size = len(batch) // 2
            continue
        held = held[len(batch) :]
        yield from results


class FrozenNetwork:
    """A network that only predicts, from a batch of frames to a row of outputs for each."""

    def __init__(
        self, run: Callable[[Tensor], Tensor], device: torch.device, frame_size: tuple[int, int]
    ) -> None:
        self._run, self._device, self.batch_size = run, device, 1
        if device.type == "cuda":
            memory = torch.cuda.get_device_properties(device).total_memory
            fitting = memory // (3 * frame_size[0] * frame_size[1] * MEMORY_PER_FRAME_BYTE)
            self.batch_size = min(max(fitting, 1), MOST_IN_A_BATCH)

    def map(self, frame_of: Callable[[T], Frame], items: Iterable[T]) -> Iterator[Tensor]:
        """Yield the outputs for each item's frame in order, on the CPU."""
        threads = threads_for(self._device)
        if self._device.type == "cpu":
            # Each core takes one image from its file to its outputs. Batches gain little on a CPU,
            # and this way no core waits for another and no result depends on their number.
            return prefetched(lambda item: self._outputs([frame_of(item)])[0], items, threads)
        frames = prefetched(frame_of, items, threads, ahead=2 * self.batch_size)
        return in_batches(self._outputs, frames, self)

    @torch.no_grad()
    def _outputs(self, frames: Sequence[Frame]) -> Tensor:
        return self._run(torch.from_numpy(np.stack(frames)).to(self._device)).cpu()


@contextmanager
def _single_threaded_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Give a pool in whose threads torch starts no threads of its own."""

    def use_one_thread() -> None:
        torch.get_num_threads()  # A thread's first call would otherwise undo the next line.
        torch.set_num_threads(1)
        # That also set the default for new threads. Only another thread can put the default back
        # without changing this one's count.
        restoring = Thread(target=torch.set_num_threads, args=(own,))
        restoring.start()
        restoring.join()

    own, pool = torch.get_num_threads(), ThreadPoolExecutor(threads, initializer=use_one_thread)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
