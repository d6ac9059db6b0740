"""Where the engine works: its cache, its device and who hears of its progress."""

from dataclasses import dataclass, field
from pathlib import Path

import torch

from l3.progress import Progress, silent


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@dataclass(frozen=True)
class Workspace:
    cache: Path | None = None
    """Where masks and features are kept. With none, they are kept in memory."""
    device: torch.device = field(default_factory=default_device)
    progress: Progress = silent

    def __post_init__(self) -> None:
        # Notebooks pass strings.
        object.__setattr__(self, "cache", self.cache and Path(self.cache))
        object.__setattr__(self, "device", torch.device(self.device))
