"""This reads what `torch.save` wrote, without importing anything that the file names.

torch's `weights_only` refuses a whole file for one object that it does not know, and training
scripts save many beside their weights: arguments, paths, NumPy scalars, hyperparameters.
"""

import os
import pickle
import re
import tarfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from l3.errors import InvalidCheckpoint


class Inert(dict[Any, Any]):
    """This stands in for an object of any other class, or any call.

    It only stores its arguments.
    """

    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None
    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state
        if isinstance(state, dict):
            self.update(state)

    def __call__(self, *arguments: Any) -> "Inert":
        return Inert(*arguments)

    def extend(self, items: Any) -> None:
        """The items of a list of another class are passed over."""

    append = add = extend


def _tensor(storage: Any, offset: int, size: Any, stride: Any, *_: Any) -> torch.Tensor:
    return torch._utils._rebuild_tensor(storage, offset, size, stride)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "collections.OrderedDict": OrderedDict,
    "_codecs.encode": lambda text, _: str.encode(text, "latin-1"),
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": lambda data, *_: data,
    "torch._utils._rebuild_parameter_with_state": lambda data, *_: data,
    "torch._tensor._rebuild_from_type_v2": lambda build, _, arguments, __: build(*arguments),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on what it gets, so it gets nothing that is shared.
        if build := _BUILDERS.get(f"{module}.{name}"):
            return lambda *arguments: build(*arguments)
        return type("Inert", (Inert,), {"name": f"{module}.{name}"})

    def load(self) -> Any:
        # torch's old format also has ids for module classes, over which torch may write a file.
        if fetch := getattr(self, "persistent_load", None):
            self.persistent_load = lambda id: (  # type: ignore[method-assign]
                fetch(id) if id[0] in ("storage", b"storage") else self.find_class("", "")
            )
        return super().load()


_PICKLE = SimpleNamespace(
    __name__="inert", Unpickler=_Unpickler, load=lambda file, **how: _Unpickler(file, **how).load()
)


def read_pickle(path: Path) -> Any:
    """Return the file's contents, with an `Inert` in place of each object."""
    try:
        if not _is_program(path):
            with path.open("rb") as file:
                if _torch_allows_only_its_own():
                    return torch.load(file, "cpu", weights_only=True)
                return torch.load(file, "cpu", _PICKLE, weights_only=False)
    except (MemoryError, PermissionError):
        raise
    except Exception:  # A damaged pickle can raise any error.
        pass
    raise InvalidCheckpoint(
        f"{path.name} is damaged, or is not a file of weights from torch.save. Save the weights: "
        "torch.save(model.state_dict(), FILE)."
    )


def plain(value: Any) -> Any:
    """Return a NumPy scalar or flat array as Python values, and anything else unchanged."""
    try:
        if isinstance(value, Inert) and value.name.endswith("multiarray.scalar"):
            return _values(*value.arguments)[0]
        if isinstance(value, Inert) and value.name.endswith("multiarray._reconstruct"):
            return _values(value.state[2], value.state[4])
    except (LookupError, TypeError, ValueError, AttributeError):
        pass
    return value


def _values(dtype: Inert, content: bytes | list[Any]) -> list[Any]:
    if isinstance(content, list):
        return content
    if not re.fullmatch(r"[<>|][biufU]\d+", code := dtype.state[1] + dtype.arguments[0]):
        raise ValueError(code)
    return list(np.frombuffer(content, code).tolist())


def _torch_allows_only_its_own() -> bool:
    """Say whether the environment makes torch refuse every unpickler but `weights_only`."""
    return os.getenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "").lower() in ("1", "y", "yes", "true")


def _is_program(path: Path) -> bool:
    """Say whether the file is TorchScript, which torch would run, or a tar that it would unpack."""
    with path.open("rb") as file:
        if file.read(4) != b"PK\x03\x04":
            return tarfile.is_tarfile(path)
        file.seek(0)
        # torch's own reader is asked, since `zipfile` can list other names for the same archive.
        records = torch._C.PyTorchFileReader(file).get_all_records()
    return any(name.lower().endswith("constants.pkl") for name in records)
