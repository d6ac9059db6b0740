"""The devices that jobs run on. Only a child process asks torch what there is."""

import os
from dataclasses import dataclass

from l3.service.errors import Misconfigured
from l3.service.processes import Child


@dataclass(frozen=True)
class Device:
    name: str
    description: str
    threads: int | None = None
    """Its share of the cores, where several workers have them."""


def find_devices(wanted: str | None) -> list[Device]:
    """Those named, as in `0,1` or `cpu,cpu`; by default every GPU, or else the CPU."""
    names = (wanted or "").lower().replace(",", " ").split()
    gpus: list[str] = []
    if set(names) != {"cpu"}:
        child = Child("l3_worker.placing:describe_gpus", engine=True)
        try:
            gpus = child.pipe.recv()
        finally:
            child.kill()
    return choose_devices(names, gpus, len(os.sched_getaffinity(0)))


def choose_devices(names: list[str], gpus: list[str], cores: int) -> list[Device]:
    known = {f"cuda:{index}": description for index, description in enumerate(gpus)}
    names = [f"cuda:{name}" if name.isdecimal() else name for name in names] or [*known] or ["cpu"]
    threads = max(1, cores // len(names)) if len(names) > 1 else None
    known["cpu"] = f"{threads or cores} of {cores} cores"
    for name in set(names) - known.keys():
        raise Misconfigured(f"There is no device {name!r} here. Choose from: {', '.join(known)}.")
    return [Device(name, known[name], threads) for name in names]
