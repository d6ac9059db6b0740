"""`doctor` runs the checks, each in a child process, and gathers their findings."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import l3
from l3.core.diagnosis import CheckResult, Diagnosis, found
from l3.core.progress import Progress, silent
from l3.core.scratch import scratch_folder
from l3.diagnosis.connections import SERVICE_VARIABLES
from l3.diagnosis.isolation import CheckFailed, run_isolated
from l3.errors import InvalidSettings

CONNECTION_SECONDS = 30
IMPORT_SECONDS = 120
"""Importing torch from a cold disk can take a minute."""
TRIAL_SECONDS = 600
_HERE = "l3.diagnosis"
_DEBUG = "Set L3_DEBUG=1 to see more."


def doctor(
    *,
    full: bool = False,
    device: str | None = None,
    tasks: Sequence[str] = (),
    progress: Progress = silent,
) -> Diagnosis:
    """Check this machine's devices, driver and libraries, and the hub, database and store.

    With `full`, also try every method on `device`, which defaults to the first GPU that works, or
    else the CPU. `tasks` limits that to those tasks' methods.
    """
    if tasks and not full:
        raise InvalidSettings("Only a full check tries tasks. Add --full, or leave the task out.")
    device = None if device is None else _device_name(str(device))
    trials = _trial_names(tasks) if full else []
    findings = _check_machine(device)
    if full:
        working = [finding.subject for finding in findings if finding.status == "ok"]
        device = device or next((name for name in working if name.startswith("cuda:")), "cpu")
        if device in working:
            findings += _run_trials(trials, device, progress)
        else:
            findings.append(found("methods", "skipped", f"None was tried, since {device} failed."))
    return Diagnosis(version=l3.__version__, findings=findings)


def _device_name(given: str) -> str:
    index = "0" if given == "cuda" else given.removeprefix("cuda:")
    if given != "cpu" and not index.isdecimal():
        raise InvalidSettings(f"There is no device {given!r}. Give cpu, or a GPU such as cuda:0.")
    return given if given == "cpu" else f"cuda:{int(index)}"


def _trial_names(tasks: Sequence[str]) -> list[str]:
    from l3.diagnosis.plan import NETWORKS, trials_of

    return [*trials_of(tasks), *(() if tasks else NETWORKS)]


def _check_machine(device: str | None) -> list[CheckResult]:
    def check(subject: str, seconds: float, function: str, *arguments: object) -> list[CheckResult]:
        findings: list[CheckResult] = []
        try:
            for finding in run_isolated(f"{_HERE}.{function}", *arguments, seconds=seconds):
                findings.append(finding)
        except CheckFailed as error:
            findings.append(found(subject, "broken", str(error), _DEBUG))
        return findings

    checks: list[tuple] = [
        ("devices", IMPORT_SECONDS, "devices:check_devices", device),
        ("libraries", IMPORT_SECONDS, "libraries:check_libraries"),
        ("hub", CONNECTION_SECONDS, "connections:check_hub"),
        *((p, CONNECTION_SECONDS, "connections:check_service_part", p) for p in SERVICE_VARIABLES),
    ]
    if os.environ.get("L3_URL"):
        checks.append(("server", CONNECTION_SECONDS, "connections:check_server"))
    pool = ThreadPoolExecutor(len(checks))
    try:
        return [finding for own in pool.map(lambda c: check(*c), checks) for finding in own]
    finally:
        pool.shutdown(wait=False)


def _run_trials(names: list[str], device: str, progress: Progress) -> Iterator[CheckResult]:
    """Yield a finding for each trial. After a crash or a hang, a new process takes the rest."""
    left = list(names)
    with scratch_folder() as folder:
        # The trials see only the models that they build, and so cannot download any.
        env = {"HF_HUB_CACHE": str(folder / "hub"), "HF_HUB_OFFLINE": "1"}
        while left:
            progress(f"Trying methods on {device}", len(names) - len(left), len(names))
            arguments = f"{_HERE}.trials:run_trials", list(left), device, str(folder)
            try:
                for finding in run_isolated(*arguments, seconds=TRIAL_SECONDS, env=env):
                    left.pop(0)
                    progress(f"Trying methods on {device}", len(names) - len(left), len(names))
                    yield finding
            except CheckFailed as error:
                yield found(left.pop(0) if left else "methods", "broken", str(error), _DEBUG)
