"""The commands that run and maintain the service."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from l3.cli import options
from l3.cli.output import ProgressBars, print_json, print_table, say
from l3.service.errors import Unavailable

if TYPE_CHECKING:
    from l3.service.backend import Backend

app = typer.Typer()
keys_app = typer.Typer(no_args_is_help=True, help="Make, list and revoke API keys.")
app.add_typer(keys_app, name="keys", rich_help_panel="The service")

Host = Annotated[
    str, Option(help="The address to listen on. Any but loopback requires an API key.")
]
Port = Annotated[int, Option(min=0, max=65535, help="The port to listen on. 0 picks a free one.")]
command = app.command(rich_help_panel="The service")


@command
def serve(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    no_worker: Annotated[
        bool, Option("--no-worker", help="Start no workers, and leave jobs to `l3 worker`.")
    ] = False,
    devices: options.Devices = None,
) -> None:
    """Run the web page, the REST API, inference, and a worker for each device."""
    from l3.cli import serving

    serving.serve(host, port, devices, worker=not no_worker, only_inference=False)


@command
def worker(devices: options.Devices = None) -> None:
    """Run jobs, one at a time on each device."""
    from l3.cli import serving

    serving.work(devices)


@command
def inference(
    host: Host = "127.0.0.1",
    port: Port = 8001,
    device: Annotated[
        str | None, Option(help="The device to use. The default is the first GPU, or else the CPU.")
    ] = None,
) -> None:
    """Run a separate prediction server, for an API whose L3_INFERENCE_URL points to it."""
    from l3.cli import serving

    serving.serve(host, port, device, worker=False, only_inference=True)


@command
def migrate() -> None:
    """Upgrade the database's schema to this release."""
    with _backend():
        say("The database is up to date.")


@command
def workers(
    here: Annotated[
        bool, Option("--here", help="List only this machine's workers, and fail if it has none.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """List the live workers and their devices."""
    from l3.service.db import lookup

    with _backend() as backend, backend.database.read() as session:
        rows = session.scalars(lookup.live_workers(backend.database)).all()
    rows = [row for row in rows if not here or row.host == socket.gethostname()]
    _show("workers", rows, ("id", "host", "device", "description"), as_json)
    if here and not rows:
        raise Unavailable("This machine has no live worker.")


@command
def backup(
    out: Annotated[Path, Argument(help="A new or empty folder to write the backup to.")],
) -> None:
    """Back up the database and the stored files. The service may keep running."""
    from l3.service.storage.backups import back_up

    with _backend(revision=None) as backend, ProgressBars() as bars:
        back_up(backend, out, bars)
    say(f"Wrote the backup to {out}.")


@command
def restore(folder: Annotated[Path, Argument(help="A folder that `l3 backup` wrote.")]) -> None:
    """Restore a backup into an empty database and its file store."""
    from l3.service.settings import ServiceSettings
    from l3.service.storage import restoring

    with ProgressBars() as bars:
        incomplete = restoring.restore(ServiceSettings.from_environment(), folder, bars)
    for name in incomplete:
        say(f"The backup lacks files of the dataset {name!r}, which is marked as failed.")
    say("Restored. Jobs that were running are queued again.")


@command
def sweep() -> None:
    """Remove orphaned files now, as the service does every hour."""
    from l3.service.datasets import deletion
    from l3.service.storage import caches, sweeping

    with _backend() as backend:
        say(f"Removed {sweeping.sweep(backend)} folders.")
        deletion.clear_caches(backend)
        caches.trim_all(backend)


@keys_app.command("create")
def create_key(
    project: Annotated[
        str, Option(help="The key's project, which is created if it does not exist.")
    ] = "default",
    name: Annotated[str, Option(help="A note on who or what the key is for.")] = "",
    as_json: options.Json = False,
) -> None:
    """Create a key and print it, only this once. From then on, every caller needs a key."""
    from l3.service.access import keys

    with _backend() as backend:
        row, key = keys.create(backend, project, name)
    print_json({"id": row.id, "project": project, "key": key}) if as_json else print(key)


@keys_app.command("list")
def list_keys(as_json: options.Json = False) -> None:
    """List the keys' ids, projects and names."""
    from l3.service.access import keys

    with _backend() as backend:
        rows = keys.list_all(backend)
    _show("keys", rows, ("id", "project_id", "name", "created_at", "revoked_at"), as_json)


@keys_app.command("revoke")
def revoke_key(key: Annotated[str, Argument(help="The key's id, or the key itself.")]) -> None:
    """Revoke a key, so that any further request with it is refused."""
    from l3.service.access import keys

    with _backend() as backend:
        keys.revoke(backend, key)
    say("Revoked.")


@contextmanager
def _backend(revision: str | None = "head") -> Iterator["Backend"]:
    from l3.service.backend import connect
    from l3.service.settings import ServiceSettings

    with connect(
        ServiceSettings.from_environment(), worker_here=False, revision=revision
    ) as backend:
        yield backend


def _show(title: str, rows: Sequence[object], columns: Sequence[str], as_json: bool) -> None:
    names = [column.removesuffix("_id") for column in columns]
    cells = [[getattr(row, column) for column in columns] for row in rows]
    if as_json:
        print_json({title: [dict(zip(names, row, strict=True)) for row in cells]})
    else:
        print_table(names, ([str(cell or "-") for cell in row] for row in cells))
