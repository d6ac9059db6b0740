"""The signals that ask a program to stop, besides Ctrl-C."""

import math
import signal
import time

STOPPING = frozenset(
    {signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGALRM}
    # Batch schedulers send these when a job's time is up.
    | {signal.SIGXCPU, signal.SIGUSR1, signal.SIGUSR2}
)
ECHO_SECONDS = 2


def stop_as_on_ctrl_c() -> None:
    """Make each of them raise KeyboardInterrupt, unless it is ignored, as under `nohup`."""
    last = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal last
        # A closed terminal, `timeout` and systemd each send two. The second would stop the tidying.
        if time.monotonic() - last > ECHO_SECONDS:
            last = time.monotonic()
            raise KeyboardInterrupt

    for number in STOPPING:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, interrupt)
