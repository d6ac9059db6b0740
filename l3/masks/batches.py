"""This runs a segmenter in batches that shrink to fit its memory, and decodes files meanwhile."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import torch
from PIL import Image

from l3.data.masks import Masks
from l3.nets.pipeline import in_batches, prefetched, threads_for

Key = TypeVar("Key")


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
    """Yield each key with its image's masks, in order."""

    def segment(batch: Sequence[tuple[Key, Any]]) -> Iterator[tuple[Key, Masks | None]]:
        own, prepared = zip(*batch, strict=True)
        return zip(own, segmenter.segment(prepared), strict=True)

    # On a CPU, a second decoder would only take cores from the network.
    threads = 1 if device.type == "cpu" else threads_for(device)
    ready = prefetched(
        lambda key: (key, segmenter.prepare(read(key))), keys, threads, segmenter.batch_size
    )
    return in_batches(segment, ready, segmenter)
