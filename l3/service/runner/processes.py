"""Starts child processes quickly, and makes sure that they never outlive their parent."""

import multiprocessing
import os
import pkgutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection, wait
from typing import Any

from l3.core.signals import STOPPING


class Child:
    """A process that runs `module:function`, given by name so that the parent need not import it.

    The function gets its end of `pipe`, then the arguments. With `engine`, the child is forked from
    a server that has imported torch but never touched CUDA, which saves seconds for each job.
    """

    def __init__(self, function: str, *arguments: Any, engine: bool) -> None:
        context: Any = multiprocessing.get_context("forkserver" if engine else "spawn")
        if engine:
            preload_engine()
        self.pipe: Connection
        self.pipe, child_end = context.Pipe()
        self._process = context.Process(target=_main, args=(function, child_end, *arguments))
        with child_end, _block_stop_signals():
            self._process.start()

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    def kill(self) -> None:
        self._process.kill()
        self._process.join()

    def close(self) -> None:
        """Kill the process, and close the parent's end of the pipe."""
        self.kill()
        self.pipe.close()

    def cause_of_death(self) -> str:
        """Return how the process ended, as a phrase that follows "The process"."""
        self._process.join(5)
        code = self._process.exitcode
        if code == -signal.SIGKILL:
            return "was killed, most often a sign that memory ran out"
        if code is not None and code < 0:
            return f"died of {signal.Signals(-code).name}"
        return f"exited with code {code}"


def preload_engine() -> None:
    """Start the fork server, which imports the engine in the background."""
    # Libraries check for CUDA as they load. Checking through NVML is safe before a fork.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    forkserver.set_forkserver_preload(["l3_worker.preload"])
    with _block_stop_signals():
        forkserver.ensure_running()


def wait_for_engine() -> None:
    """Return once the fork server has imported the engine, which on a cold disk takes a minute."""
    child = Child("builtins:id", engine=True)
    child.close()


@contextmanager
def _block_stop_signals() -> Iterator[None]:
    """Block the stop signals while a child starts, so that it inherits the mask.

    Ctrl-C, SIGHUP and systemd's SIGTERM reach the whole process group, and only the parent should
    act on them.
    """
    resource_tracker.ensure_running()  # Starting it later would lift the mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, *STOPPING})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _main(function: str, *arguments: Any) -> None:
    os.dup2(2, 1)  # Standard output belongs to `--json`.
    # If this stayed set after the fork, optimisers would try a GPU whose driver is too old.
    os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    pkgutil.resolve_name(function)(*arguments)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(1)
