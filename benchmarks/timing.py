"""Times work across processes, and runs the `l3` of any checkout, for the speed benchmarks."""

import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from l3.core.cores import usable_cores

HERE = Path(__file__).resolve().parent.parent
Clock = Callable[[], float]


def processor_seconds() -> float:
    """Return the processor time of this process and of all its descendants, live or ended."""
    total, own = 0.0, psutil.Process()
    for process in (own, *own.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def start_report(processor_time: bool, *columns: str) -> Clock:
    """Print the processor's name and a table's header, and return the clock to time with."""
    name = platform.processor()
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            name = found[1]
    threads = os.environ.get("OMP_NUM_THREADS")
    limit = f", OMP_NUM_THREADS={threads}" if threads else ""
    kind = "processor" if processor_time else "wall"
    print(f"{name}, {usable_cores()} cores{limit}, {kind} time\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))
    return processor_seconds if processor_time else time.perf_counter


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def timed(clock: Clock, function: Callable[..., object], *arguments: object) -> float:
    start = clock()
    function(*arguments)
    return clock() - start


def environment(checkout: Path, home: Path) -> dict[str, str]:
    """Return the variables under which Python imports this checkout, with its default settings."""
    # Importing l3 has set GOMP_SPINCOUNT in this process, and other programs must not inherit it.
    own = {k: v for k, v in os.environ.items() if not k.startswith(("L3_", "GOMP_SPINCOUNT"))}
    folders = (str(checkout.resolve() / part) for part in ("", "api", "worker", "migrations"))
    return own | {"PYTHONPATH": os.pathsep.join(folders), "L3_HOME": str(home)}


def python(env: dict[str, str], *arguments: object) -> str:
    """Run Python to its end, and return what it printed."""
    command = [sys.executable, "-P", *map(str, arguments)]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def command(env: dict[str, str], *arguments: object) -> str:
    """Run an `l3` command, and return what it printed."""
    return python(env, "-m", "l3.cli", *arguments)
