"""This runs a segmenter in batches that shrink to fit its memory, and decodes files meanwhile."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, Protocol, TypeVar

import torch
from PIL import Image

from l3.data.masks import Masks
from l3.nets.pipeline import in_batches, prefetched, threads_for

Key = TypeVar("Key")


class Segmenter(Protocol):
    """A segmenter may also set `thread_safe`, if several threads can call `segment` at once."""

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
    """Yield each key with its image's masks, in order."""

    def prepare(key: Key) -> tuple[Key, Any]:
        return key, segmenter.prepare(read(key))

    def segment(batch: Sequence[tuple[Key, Any]]) -> Iterator[tuple[Key, Masks | None]]:
        own, prepared = zip(*batch, strict=True)
        return zip(own, segmenter.segment(prepared), strict=True)

    is_lone = isinstance(keys, Sized) and len(keys) == 1
    if device.type == "cpu" and getattr(segmenter, "thread_safe", False) and not is_lone:
        # Each core takes one image from its file to its masks, so that none waits for another.
        return prefetched(lambda key: next(segment([prepare(key)])), keys, threads_for(device))
    # On a CPU, a second decoder would only take cores from the network.
    threads = 1 if device.type == "cpu" else threads_for(device)
    ready = prefetched(prepare, keys, threads, segmenter.batch_size)
    return in_batches(segment, ready, segmenter)
