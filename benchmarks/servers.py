"""Throw-away servers on loopback, and l3's own processes. As a command, it runs one beside them.

python -m benchmarks.servers COMMAND...

That finds them in L3_TEST_DATABASE_URL, L3_TEST_BROKER_URL and L3_TEST_S3_….
"""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

import psutil

from l3.service.errors import Unavailable
from l3.service.settings import ServiceSettings
from l3.service.storage.bucket import Bucket

_given_ports: set[int] = set()


def free_port() -> int:
    """Below the range that outgoing connections use, so that a restart finds it free."""
    while True:
        if (port := 20_000 + secrets.randbelow(12_000)) not in _given_ports:
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                _given_ports.add(port)
                return port


def wait_for(look: Callable[[], object], what: str, seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not look():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(0.05)


class Process:
    """It can be killed and started again, and is stopped as its block ends."""

    def __init__(
        self, command: Sequence[object], log: Path, ready: str, env: dict[str, str] | None = None
    ) -> None:
        self._command, self.log, self._ready, self._env = list(map(str, command)), log, ready, env
        self.user: str | None = None
        self.stop_signal = signal.SIGTERM

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop(self.stop_signal)

    def start(self, wait: bool = True) -> None:
        with self.log.open("ab") as log:
            self._offset, env = log.tell(), os.environ | (self._env or {})
            self.process = psutil.Popen(
                self._command, stdout=log, stderr=log, env=env, user=self.user, cwd=self.log.parent
            )
        if wait:
            wait_for(self.is_ready, self._command[0])

    def is_ready(self) -> bool:
        said = self.log.read_bytes()[self._offset :].decode(errors="replace")
        if self.process.poll() is not None:
            raise RuntimeError(f"{self._command[0]} ended:\n{said}")
        return self._ready in said

    def stop(self, how: signal.Signals) -> None:
        if hasattr(self, "process") and self.process.poll() is None:
            self.process.send_signal(how)
            self.process.resume()
            with suppress(psutil.TimeoutExpired):
                self.process.wait(60)
                return
            self.process.kill()


def l3_process(*arguments: object, log: Path, env: dict[str, str]) -> Process:
    return Process([sys.executable, "-m", "l3.cli", *arguments], log, "Ctrl-C stops it", env)


@contextmanager
def postgres() -> Iterator[tuple[Process, str]]:
    # Debian keeps the server's programs off the PATH.
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="l3-postgres-", dir="/tmp") as name:
        folder, password, port = Path(name), secrets.token_hex(), free_port()
        (folder / "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        options = "-D data -U l3 --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        subprocess.run(
            [found, *options.split()], cwd=folder, user=user, check=True, capture_output=True
        )
        options = f"-D data -h 127.0.0.1 -p {port} -c fsync=off -c unix_socket_directories="
        command = [Path(found).with_name("postgres"), *options.split()]
        server = Process(command, folder / "log", "ready to accept connections")
        server.user, server.stop_signal = user, signal.SIGQUIT
        with server:
            yield server, f"postgresql://l3:{password}@127.0.0.1:{port}/postgres"


@contextmanager
def redis() -> Iterator[tuple[Process, str]]:
    password, port = secrets.token_hex(), free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--requirepass", password]
    command += ["--databases", 4096]  # Each process that runs tests takes several.
    with (
        tempfile.TemporaryDirectory(prefix="l3-redis-") as folder,
        Process([*command, "--save", ""], Path(folder) / "log", "Ready to accept") as server,
    ):
        yield server, f"redis://:{password}@127.0.0.1:{port}"


@contextmanager
def s3() -> Iterator[dict[str, str]]:
    """SeaweedFS, with the bucket `l3-tests`. Gives l3's settings for it."""
    keys = {"accessKey": secrets.token_hex(8), "secretKey": secrets.token_hex()}
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    settings = {"s3_endpoint": f"http://127.0.0.1:{ports['s3.port']}"}
    settings |= {"s3_access_key": keys["accessKey"], "s3_secret_key": keys["secretKey"]}
    with tempfile.TemporaryDirectory(prefix="l3-s3-") as name:
        folder, identity = Path(name), {"name": "l3", "credentials": [keys], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = (
            "-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.config=s3.json -s3.port.iceberg=0"
        )
        options += " -master.telemetry=false -master.volumeSizeLimitMB=256 -volume.max=40"
        command = ["weed", "server", *options.split(), *(f"-{k}={v}" for k, v in ports.items())]
        server = Process(command, folder / "log", "Start Seaweed S3")
        server.stop_signal = signal.SIGKILL
        bucket = Bucket.at("s3://l3-tests", ServiceSettings.model_validate(settings))

        def takes_a_file() -> bool:
            with suppress(Unavailable), bucket.client() as client:
                client.create_bucket(Bucket=bucket.name)
            with suppress(Unavailable):
                bucket.put("first", folder / "s3.json")
                return True
            return False

        with server:
            wait_for(takes_a_file, "the S3 server")
            yield settings


def main() -> int:
    with ExitStack() as servers:
        env = {
            "L3_TEST_DATABASE_URL": servers.enter_context(postgres())[1],
            "L3_TEST_BROKER_URL": servers.enter_context(redis())[1],
        }
        if shutil.which("weed"):
            env |= {f"L3_TEST_{k.upper()}": v for k, v in servers.enter_context(s3()).items()}
        return subprocess.call(sys.argv[1:], env=os.environ | env)


if __name__ == "__main__":
    sys.exit(main())
