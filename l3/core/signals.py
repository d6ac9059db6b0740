"""Handle the signals that ask a program to stop in the same way as Ctrl-C."""

import math
import signal
import time

STOPPING = frozenset(
    {signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGALRM}
    # Batch schedulers send these when a job's time is up.
    | {signal.SIGXCPU, signal.SIGUSR1, signal.SIGUSR2}
)
DEBOUNCE_SECONDS = 2


def stop_as_on_ctrl_c() -> None:
    """Make each stop signal raise KeyboardInterrupt, unless it is ignored, as under `nohup`."""
    last = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal last
        # A closed terminal, `timeout` and systemd send two signals. The second would abort cleanup.
        if time.monotonic() - last > DEBOUNCE_SECONDS:
            last = time.monotonic()
            raise KeyboardInterrupt

    for number in STOPPING:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, interrupt)
