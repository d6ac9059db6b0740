"""The environment of an engine call: its cache, its device and its progress callbacks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import wraps
from pathlib import Path
from typing import ParamSpec, Self, TypeVar

import torch

from l3.core import eviction
from l3.core.cache_usage import CacheUsage
from l3.core.gpus import check_gpu, default_device
from l3.core.progress import Progress, silent
from l3.core.scratch import scratch_folder
from l3.core.tuning import tune_process
from l3.errors import InvalidSettings
from l3.resuming import Resumption

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Workspace:
    """The cache, device and callbacks that training, adapting and predicting use."""

    cache: Path | None = None
    """The folder that caches masks and features. With None, they are kept in memory."""
    device: torch.device = field(default_factory=default_device)
    """The default is a working GPU, or else the CPU. Naming an unusable GPU raises an error."""
    progress: Progress = silent
    losses: Callable[[float], None] = lambda loss: None
    """This is called with each training step's loss, just before `progress`.

    On a GPU, both are called for up to a second's steps at a time.
    """
    resume: Resumption | None = None
    """Where training saves its state. Repeating an interrupted call resumes from there."""
    fills_cache: bool = True
    """If false, cached masks and features are read, but new ones are not stored."""
    cache_bytes: int | None = eviction.DEFAULT_CAP
    """After each call that fills the cache, it is trimmed to this size. None means no cap."""
    _cache_is_scratch: bool = False

    def __post_init__(self) -> None:
        # Callers may pass strings for the cache and the device.
        object.__setattr__(self, "cache", self.cache and Path(self.cache))
        object.__setattr__(self, "device", torch.device(self.device))
        if self.device.type == "cuda":
            check_gpu(self.device)
        if self.cache_bytes is not None and self.cache_bytes < 0:
            raise InvalidSettings(f"cache_bytes is {self.cache_bytes}. Give 0 or more, or None.")
        tune_process()

    def cache_usage(self) -> CacheUsage:
        """Return the size of the cache, by kind."""
        return eviction.usage(self.cache, self.cache_bytes)

    def clear_cache(self) -> CacheUsage:
        """Clear the cache, except for what running jobs are using, and return what is left."""
        if self.cache:
            eviction.clear(self.cache)
        return self.cache_usage()

    def pause_if_asked(self) -> None:
        """Raise `Paused` if a pause was requested. Call it only when all work so far is cached."""
        if self.resume and self.cache and self.fills_cache and not self._cache_is_scratch:
            self.resume.pause_if_asked()

    @contextmanager
    def resuming(self, *identity: object) -> Iterator[Self]:
        """Yield a workspace that saves and resumes the work that `identity` identifies.

        The saved states are removed when the block succeeds, unless `resume.kept` is set.
        """
        own = replace(self, resume=self.resume and self.resume.of(*identity, self.device.type))
        yield own
        if own.resume and not own.resume.kept:
            own.resume.finish()

    @contextmanager
    def with_cache(self) -> Iterator[Self]:
        """Yield this workspace, with a temporary cache if it has none, for rereading features."""
        if self.cache:
            yield self
            return
        with scratch_folder() as scratch:
            yield replace(self, cache=scratch, _cache_is_scratch=True)


def leases_cache(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function that takes a workspace, so that no entry that it uses is evicted.

    The cache is trimmed to its cap when the function returns.
    """

    @wraps(function)
    def leasing(*args: P.args, **kwargs: P.kwargs) -> R:
        workspace = next((v for v in (*args, *kwargs.values()) if isinstance(v, Workspace)), None)
        if not (workspace and workspace.cache):
            return function(*args, **kwargs)
        with eviction.leased(workspace.cache, workspace.cache_bytes):
            return function(*args, **kwargs)

    return leasing
