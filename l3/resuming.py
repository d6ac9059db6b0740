"""Save and resume training.

The work is deterministic, so only the state of each training loop is saved. A second run repeats
the work that comes before a loop, and then resumes the loop from its saved step.
"""

import hashlib
import io
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

import torch

import l3
from l3.core.atomic import write_atomically
from l3.core.permissions import make_private
from l3.errors import Paused

Value = TypeVar("Value")


class Stateful(Protocol):
    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


class Attributes:
    """An adapter that saves and restores the named attributes of an object as a state dict."""

    def __init__(self, owner: object, *names: str) -> None:
        self._owner, self._names = owner, names

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self._owner, name) for name in self._names}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self._owner, name, value)


class Schedule(Attributes, Iterator[Value], Generic[Value]):
    """An iterator that gives one value per step. Unlike a generator, it can be saved."""

    def __init__(self, value_at: Callable[[int], Value]) -> None:
        super().__init__(self, "step")
        self._value_at, self.step = value_at, 0

    def __next__(self) -> Value:
        self.step += 1
        return self._value_at(self.step - 1)


@dataclass(frozen=True)
class Resumption:
    """Where and how often training saves its state, and when it should pause."""

    folder: Path
    seconds: float = 30
    """The time between saves, which is the most training that a kill can lose."""
    should_pause: Callable[[], bool] = lambda: False
    saved: Callable[[Path], None] = lambda file: None
    kept: bool = False
    """Whether states are kept after success, for the caller to remove once it has the result."""
    _work: str = ""
    _loops: Counter[str] = field(default_factory=Counter)

    def of(self, *identity: object) -> Self:
        """Return a copy whose saved states belong only to the work that `identity` identifies."""
        return replace(self, _work=_digest(l3.__version__, identity), _loops=Counter())

    def next_file(self, stage: str) -> Path:
        self._loops[stage] += 1
        return self.folder / f"{self._work}-{_digest(stage, self._loops[stage])}.state"

    def save(self, file: Path, state: dict[str, Any]) -> None:
        torch.save(state, buffer := io.BytesIO())
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        write_atomically(file, buffer.getbuffer())
        make_private(file)  # The folder may be one that the user shares.
        self.saved(file)

    def load(self, file: Path, device: torch.device) -> dict[str, Any] | None:
        def map_location(storage: Any, location: str) -> Any:
            return storage if location == "cpu" else storage.to(device=device)

        try:
            return torch.load(file, map_location, weights_only=True)
        except FileNotFoundError:
            return None

    def pause_if_asked(self) -> None:
        if self.should_pause():
            raise Paused

    def finish(self) -> None:
        for file in self.folder.glob(f"{self._work}-*.state"):
            file.unlink(missing_ok=True)


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
