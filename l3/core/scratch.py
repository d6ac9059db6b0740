"""Private scratch folders that do not outlive their program, however it ends."""

import atexit
import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_LOCK = "l3.lock"
_PREFIX = "l3-scratch-"
# The shell's input ends when this program does, even by SIGKILL.
_WATCH = 'trap "" HUP INT TERM; read line; rm -rf -- "$0"'


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield an empty folder that only this user can read, in `parent` or the temporary folder.

    If the program is killed, a small watcher process removes the folder. If the watcher dies too,
    as in a power cut, the next call with the same `parent` removes it.
    """
    prefix = f".{_PREFIX}" if parent else _PREFIX  # Dataset scans skip hidden folders.
    parent = (parent or Path(tempfile.gettempdir())).absolute()
    remove_abandoned(parent)
    root, owner = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)), os.getpid()
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCH, root],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watcher:
        try:
            with (root / "new").open("wb") as lock:
                # The file gets its name only once locked, so a folder in use never looks abandoned.
                with suppress(OSError):  # Some network file systems have no locks.
                    fcntl.flock(lock, fcntl.LOCK_EX)
                    (root / "new").rename(root / _LOCK)
                (root / "files").mkdir()
                yield root / "files"
        finally:
            if os.getpid() == owner:  # A forked child that exits must not remove it.
                _remove(root)
                watcher.kill()


@contextmanager
def unpacking_folder() -> Iterator[Path]:
    """Yield a new path to unpack to. If the block creates it and succeeds, it stays until exit."""
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder()) / "unpacked"
        yield folder
        if folder.exists():
            atexit.register(stack.pop_all().close)


def remove_abandoned(parent: Path) -> None:
    """Remove this user's scratch folders whose programs have ended."""
    for root in parent.glob(f"*{_PREFIX}*"):
        with suppress(OSError):
            if not root.is_symlink() and root.stat().st_uid == os.getuid():
                with (root / _LOCK).open("r+b") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(root)


def _remove(root: Path) -> None:
    # The lock file is removed last, so that a later call can finish an interrupted removal.
    for folder in (root / "files", root):
        shutil.rmtree(folder, ignore_errors=True)
