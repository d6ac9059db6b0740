"""Where the engine works: its cache, its device and who hears of its progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import torch

from l3.core.gpus import check_gpu, default_device
from l3.core.progress import Progress, silent
from l3.core.scratch import scratch_folder
from l3.resuming import Resumption


@dataclass(frozen=True)
class Workspace:
    cache: Path | None = None
    """Where masks and features are kept. With none, they are kept in memory."""
    device: torch.device = field(default_factory=default_device)
    """By default a GPU that works, or else the CPU. A GPU that is named must work."""
    progress: Progress = silent
    losses: Callable[[float], None] = lambda loss: None
    """Hears each training step's loss, just before its progress."""
    resume: Resumption | None = None
    """Where training saves its state. The same call, made again, goes on from there."""
    _cache_is_scratch: bool = False

    def __post_init__(self) -> None:
        # Notebooks pass strings.
        object.__setattr__(self, "cache", self.cache and Path(self.cache))
        object.__setattr__(self, "device", torch.device(self.device))
        if self.device.type == "cuda":
            check_gpu(self.device)

    def pause_if_asked(self) -> None:
        """For places where all work so far is in the cache."""
        if self.resume and self.cache and not self._cache_is_scratch:
            self.resume.pause_if_asked()

    @contextmanager
    def resuming(self, *identity: object) -> Iterator[Self]:
        """For the work that these values decide. Its states go once the block has succeeded."""
        own = replace(self, resume=self.resume and self.resume.of(*identity, self.device.type))
        yield own
        if own.resume and not own.resume.kept:
            own.resume.finish()

    @contextmanager
    def with_cache(self) -> Iterator[Self]:
        """With a cache for the block if it has none, for work that reads features often."""
        if self.cache:
            yield self
            return
        with scratch_folder() as scratch:
            yield replace(self, cache=scratch, _cache_is_scratch=True)
