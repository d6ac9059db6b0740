"""This runs a segmenter in batches that shrink to fit its memory, and decodes files meanwhile."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, Protocol, TypeVar

import torch
from PIL import Image

from l3.data.masks import Masks

Key = TypeVar("Key")

DECODERS = {"cuda": 4}
"""This many threads decode images. On a CPU, a second would only take cores from the network."""


class Segmenter(Protocol):
    batch_size: int

    def prepare(self, image: Image.Image) -> Any:
        """Return the image in the small form that `segment` takes. This runs on another thread."""

    def segment(self, prepared: Sequence[Any]) -> Sequence[Masks | None]:
        """Return each image's masks, or None for an image that this segmenter declines."""


def segment_all(
    segmenter: Segmenter,
    keys: Iterable[Key],
    read: Callable[[Key], Image.Image],
    device: torch.device,
) -> Iterator[tuple[Key, Masks | None]]:
    """Yield each key with its image's masks, in order. At most two batches are held at once."""

    def prepare(key: Key) -> tuple[Key, Any]:
        return key, segmenter.prepare(read(key))

    with ThreadPoolExecutor(DECODERS.get(device.type, 1)) as pool:
        submitted = (pool.submit(prepare, key) for key in keys)
        ahead = deque(islice(submitted, segmenter.batch_size))
        while ahead:
            size = min(len(ahead), segmenter.batch_size)
            batch, prepared = zip(*(ahead.popleft().result() for _ in range(size)), strict=True)
            ahead.extend(islice(submitted, size))
            yield from zip(batch, _within_memory(segmenter, prepared), strict=True)


def _within_memory(segmenter: Segmenter, prepared: Sequence[Any]) -> list[Masks | None]:
    found: list[Masks | None] = []
    while batch := prepared[len(found) : len(found) + segmenter.batch_size]:
        try:
            found += segmenter.segment(batch)
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
            segmenter.batch_size = len(batch) // 2
    return found
