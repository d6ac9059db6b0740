"""Run a check in a child process, and collect its findings within a time limit."""

import json
import os
import pkgutil
import queue
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote

from l3.core.diagnosis import CheckResult
from l3.errors import L3Error

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD")
_URL_PASSWORD = re.compile(r"://[^/:]*:(.+)@")
_SHORTEST_SECRET = 6
"""A shorter value, such as `1` or `l3`, would also be hidden wherever it is an ordinary word."""


class CheckFailed(L3Error):
    """A check's process raised an error, crashed or stopped answering."""


def run_isolated(
    check: str, *arguments: object, seconds: float, env: Mapping[str, str] | None = None
) -> Iterator[CheckResult]:
    """Yield what the generator `module:function` finds, waiting at most `seconds` for each."""
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, check, json.dumps(arguments)],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **(env or {})},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=None if os.environ.get("L3_DEBUG") else subprocess.DEVNULL,
        text=True,
    )
    lines = queue.SimpleQueue[str]()

    def read() -> None:
        assert child.stdout
        with child.stdout:
            for line in child.stdout:
                lines.put(line)
        lines.put("")

    threading.Thread(target=read, daemon=True).start()
    try:
        while line := lines.get(timeout=seconds):
            message = json.loads(line)
            if isinstance(message, str):
                raise CheckFailed(message)
            yield CheckResult.model_validate(message)
        if code := child.wait(seconds):
            ending = f"died of {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
            raise CheckFailed(f"The process that checked it {ending}.")
    except (queue.Empty, subprocess.TimeoutExpired):
        raise CheckFailed(f"It gave no answer in {seconds:g} seconds.") from None
    finally:
        child.kill()
        assert child.stdin
        child.stdin.close()
        with suppress(subprocess.TimeoutExpired):  # A process that is stuck in a driver cannot die.
            child.wait(2)


def describe(error: BaseException) -> str:
    """Return an error as one sentence. One that l3 did not expect is named by its type."""
    if os.environ.get("L3_DEBUG"):
        sys.excepthook(type(error), error, error.__traceback__)
    line = str(error).strip().partition("\n")[0].rstrip(".")
    return f"{line}." if isinstance(error, L3Error) else f"{type(error).__name__}: {line}."


def without_secrets(text: str) -> str:
    """Hide the environment's keys and passwords, which a library's message may quote."""
    secrets = {value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    for value in os.environ.values():
        if match := _URL_PASSWORD.search(value):
            secrets |= {match[1], unquote(match[1])}
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***") if len(secret) >= _SHORTEST_SECRET else text
    return re.sub(r"://\S*@", "://***@", text)


def _exit_with_parent() -> None:
    os.read(0, 1)  # The input ends when the parent does, even by SIGKILL.
    os._exit(1)


def _main(check: str, arguments: str) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with os.fdopen(os.dup(1), "w", buffering=1) as out:
        os.dup2(2, 1)  # Whatever a library prints must not be taken for a finding.
        try:
            for finding in pkgutil.resolve_name(check)(*json.loads(arguments)):
                finding.detail = without_secrets(finding.detail)
                print(finding.model_dump_json(), file=out)
        except Exception as error:
            print(json.dumps(without_secrets(describe(error))), file=out)


if __name__ == "__main__":
    _main(*sys.argv[1:])
