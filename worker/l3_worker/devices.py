"""Chooses the devices that jobs run on. Only child processes ask torch about them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from l3.core.cores import usable_cores
from l3.service.errors import Misconfigured
from l3.service.runner.processes import Child

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Device:
    name: str
    description: str
    threads: int | None = None
    """This device's share of the CPU cores, if several devices share them."""


@dataclass(frozen=True)
class Unusable:
    """Stands for a GPU that torch cannot use."""

    why: str


def find_devices(wanted: str | None) -> list[Device]:
    """Return the devices that `wanted` names, as in `0,1` or `cpu,cpu`.

    If it names none, return every GPU that works, or else the CPU.
    """
    names = _full_names((wanted or "").lower().replace(",", " ").split())
    gpus = [] if set(names) == {"cpu"} else _try_gpus(names)
    return choose_devices(names, gpus, usable_cores())


def choose_devices(names: list[str], gpus: Sequence[str | Unusable], cores: int) -> list[Device]:
    """Pick the named devices. `gpus` has each GPU's description or fault, in torch's order."""
    found = {f"cuda:{index}": gpu for index, gpu in enumerate(gpus)}
    known = {name: gpu for name, gpu in found.items() if isinstance(gpu, str)}
    problems = {name: gpu.why for name, gpu in found.items() if isinstance(gpu, Unusable)}
    chosen = _full_names(names) or [*known] or ["cpu"]
    threads = max(1, cores // len(chosen)) if len(chosen) > 1 else None
    known["cpu"] = f"{threads or cores} of {cores} cores"
    for name in chosen:
        if name not in known:
            why = problems.get(name, f"There is no device {name!r} here.")
            raise Misconfigured(f"{why} Choose from: {', '.join(known)}.")
    if problems and not names:
        log.warning("%s l3 goes on with %s.", " ".join(problems.values()), ", ".join(chosen))
    return [Device(name, known[name], threads) for name in chosen]


def _full_names(names: list[str]) -> list[str]:
    return [f"cuda:{name}" if name.isdecimal() else name for name in names]


def _try_gpus(names: list[str]) -> list[str | Unusable]:
    """Test the GPUs in parallel child processes, since a bad driver can crash its caller."""
    count = _answer(Child("l3_worker.gpu_probe:count_gpus", engine=True), "the GPUs")
    if isinstance(count, Unusable):
        return [count]
    gpus = [f"cuda:{index}" for index in range(count)]
    # A GPU that was not named may be someone else's, and is left alone.
    children = {
        name: Child("l3_worker.gpu_probe:describe_gpu", name, engine=True)
        for name in gpus
        if name in names or not names
    }
    return [_answer(children[name], name) if name in children else "" for name in gpus]


def _answer(child: Child, subject: str) -> Any:
    try:
        return child.pipe.recv()
    except EOFError:
        return Unusable(f"The process that tried {subject} {child.cause_of_death()}.")
    finally:
        child.close()
