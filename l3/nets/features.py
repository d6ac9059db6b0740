"""This caches a frozen network's output for each image, by the image's content."""

from collections.abc import Callable, Iterator, Sequence

import torch
from PIL import Image
from torch import Tensor

from l3.core.cache import ContentCache
from l3.data.inputs import Inputs
from l3.workspace import Workspace

CHUNK = 32


def cached_records(
    key: Callable[[], str],
    inputs: Inputs,
    workspace: Workspace,
    compute: Callable[[Iterator[Image.Image]], Iterator[bytes]],
    size: int,
) -> Iterator[bytearray]:
    """Yield the first `size` bytes of each image's record. `key` identifies the network."""
    root = workspace.cache
    cache = ContentCache(root / "features" / (key() + inputs.cache_suffix)) if root else None
    for start in range(0, len(inputs), CHUNK):
        digests = inputs.digests[start : start + CHUNK]
        absent = {
            digest: start + offset
            for offset, digest in enumerate(digests)
            if cache is None or digest not in cache
        }
        computed = dict(zip(absent, compute(map(inputs.image, absent.values())), strict=True))
        if cache is not None:
            cache.update(computed.items())
        if computed:
            workspace.pause_if_asked()
        workspace.progress("Backbone features", start + len(digests), len(inputs))
        for digest in digests:
            yield bytearray(
                computed[digest][:size] if cache is None else cache.start_of(digest, size)
            )


def in_batches(frames: Sequence[Tensor], device: torch.device) -> Iterator[Tensor]:
    # A CPU gains nothing from batches, and without them no image's rounding depends on another.
    size = 1 if device.type == "cpu" else CHUNK
    for start in range(0, len(frames), size):
        yield torch.stack(list(frames[start : start + size])).to(device)
