"""Time and peak memory of an `l3` command and all its processes, from an empty cache. Linux only.

python -m benchmarks.command demo --out /tmp/demo
"""

import os
import sys
import tempfile
import time
from contextlib import suppress

import psutil


def memory(root: psutil.Process) -> int:
    """Pages that forked processes share count once."""
    total = 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def main() -> int:
    with tempfile.TemporaryDirectory() as home:
        start, peak = time.perf_counter(), 0
        command = [sys.executable, "-m", "l3.cli", *sys.argv[1:]]
        process = psutil.Popen(command, env=os.environ | {"L3_HOME": home})
        while process.poll() is None:
            peak = max(peak, memory(process))
            time.sleep(1)
    print(f"{time.perf_counter() - start:.0f} s, {peak / 1e9:.1f} GB at peak")
    return process.returncode


if __name__ == "__main__":
    sys.exit(main())
