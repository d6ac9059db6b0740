"""However a program ends, its scratch files go."""

import os
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
from harness import eventually, has_ended

from l3.core.scratch import scratch_folder

PROGRAM = """
import os, signal, sys
from l3.core.scratch import unpacking_folder
from l3.core.signals import STOPPING, stop_as_on_ctrl_c

for number in STOPPING:
    signal.signal(number, signal.SIG_DFL)
{before}
with unpacking_folder() as folder:
    folder.mkdir()
    (folder / "photo.png").touch()
{after}
try:
    print(flush=True)
    sys.stdin.read()
except KeyboardInterrupt:
    os.kill(os.getpid(), signal.SIGHUP)
    sys.exit(130)
"""


@contextmanager
def unpacked(folder, before="", after=""):
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM.format(before=before, after=after)],
        env=os.environ | {"TMPDIR": str(folder)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as program:
        program.stdout.readline()
        assert len(list(folder.rglob("photo.png"))) == 1
        yield program


@pytest.mark.parametrize("how", [signal.SIGHUP, signal.SIGTERM, signal.SIGQUIT, signal.SIGXCPU])
def test_a_command_tidies_up_though_a_second_signal_follows(tmp_path, how):
    with unpacked(tmp_path, "stop_as_on_ctrl_c()") as program:
        os.killpg(program.pid, how)
        assert program.wait(60) == 130
        assert not any(tmp_path.iterdir())


def test_nohup_is_respected(tmp_path):
    before = "signal.signal(signal.SIGHUP, signal.SIG_IGN); stop_as_on_ctrl_c()"
    with unpacked(tmp_path, before) as program:
        os.killpg(program.pid, signal.SIGHUP)
    assert program.returncode == 0
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("how", [signal.SIGHUP, signal.SIGKILL])
def test_a_python_program_that_is_killed_leaves_nothing(tmp_path, how):
    with unpacked(tmp_path) as program:
        (watcher,) = psutil.Process(program.pid).children()
        os.killpg(program.pid, how)
        eventually(lambda: has_ended(watcher))
        assert not any(tmp_path.iterdir())


def test_a_forked_child_leaves_its_parent_the_folder(tmp_path):
    with unpacked(tmp_path, after="os.wait() if os.fork() else sys.exit()"):
        pass
    assert not any(tmp_path.iterdir())


def test_the_next_program_removes_what_a_power_cut_left_and_no_more(tmp_path):
    (mine := tmp_path / "l3-scratch-mine").mkdir()
    with unpacked(tmp_path) as program:
        with scratch_folder(tmp_path) as scratch:
            assert stat.S_IMODE(scratch.parent.stat().st_mode) == 0o700
        (watcher,) = psutil.Process(program.pid).children()
        watcher.kill()
        eventually(lambda: has_ended(watcher))
        program.kill()
    assert list(tmp_path.rglob("photo.png"))
    with scratch_folder(tmp_path):
        pass
    assert list(tmp_path.iterdir()) == [mine]
