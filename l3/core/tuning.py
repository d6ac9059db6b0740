"""Sets how this process uses threads and memory, so that torch is fast on a shared machine.

The number of threads changes how sums are rounded, so it never depends on the machine's load.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from l3.core.cores import usable_cores

_MALLOC_OPTIONS = {
    "MALLOC_TRIM_THRESHOLD_": (-1, 128 * 2**20),
    "MALLOC_MMAP_THRESHOLD_": (-3, 32 * 2**20),
}
"""This maps glibc's variable for each option to its number in `mallopt`, and to l3's value."""


@cache
def tune_process() -> None:
    """Keep torch within the cores that it may use, and make the allocator reuse freed memory."""
    if torch.get_num_threads() > (cores := usable_cores()):
        torch.set_num_threads(cores)
    # By default glibc returns each step's tensors to the kernel, and page faults then take a
    # quarter of the time of training.
    if platform.libc_ver()[0] == "glibc":
        for variable, (option, value) in _MALLOC_OPTIONS.items():
            if variable not in os.environ:
                ctypes.CDLL(None).mallopt(option, value)


@contextmanager
def one_thread() -> Iterator[None]:
    """Run torch on one thread, which suits a loop of many small operations.

    Torch's threads wait for each other after every operation, and many times within the gradient
    of a convolution. When another program holds one of their cores, each wait lasts milliseconds.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
