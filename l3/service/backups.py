"""A backup is a folder: the tables as JSON lines, and the files that their rows name.

It is the same from every database and store, and restores into any.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import JSON, DateTime, MetaData, Table, delete, insert, null, or_, select, update

from l3.folders import check_empty, filling
from l3.progress import Progress
from l3.service.backend import Backend, connect
from l3.service.errors import Conflict, Misconfigured
from l3.service.jsontext import to_json
from l3.service.settings import ServiceSettings
from l3.service.store import FORGOTTEN, PARTS
from l3.service.tables import INGEST, Base, CheckpointRow, DatasetRow, JobRow, UploadRow, WorkerRow
from l3_migrations import revision_of, upgrade

FORMAT = 1
_ROWS_AT_ONCE = 1000


def back_up(backend: Backend, out: Path, progress: Progress) -> None:
    """While the service runs: a finished job's files never change."""
    check_empty(out)
    store = backend.store
    with filling(out) as scratch:
        with backend.database.snapshot() as session:
            header = {"format": FORMAT, "revision": revision_of(session.connection())}
            (scratch / "tables").mkdir()
            for table in set(Base.metadata.sorted_tables) - {WorkerRow.__table__}:
                rows = session.execute(select(table).order_by(*table.primary_key)).mappings()
                with (scratch / "tables" / f"{table.name}.jsonl").open("wb") as file:
                    file.writelines(to_json(dict(row)) + b"\n" for row in rows)
            deleted = select(DatasetRow.id).where(DatasetRow.deleted_at.is_not(None))
            done = select(JobRow).where(JobRow.status == "succeeded", JobRow.id.not_in(deleted))
            folders = [store.output(job) for job in session.scalars(done)]
            has_files = or_(JobRow.kind == INGEST, JobRow.id.in_(select(CheckpointRow.id)))
            needed = {job.id: store.output(job) for job in session.scalars(done.where(has_files))}
            forgotten = session.scalars(select(DatasetRow).where(DatasetRow.forgotten))
            folders += (store.folder(row) / FORGOTTEN for row in forgotten)
            # First, since a dataset that is being imported will soon be done with its upload.
            folders[:0] = (store.folder(row) / PARTS for row in session.scalars(select(UploadRow)))
        for copied, folder in enumerate(folders, 1):
            with suppress(FileNotFoundError):  # It made no file, or was deleted meanwhile.
                copy = scratch / folder.relative_to(store.root)
                shutil.copytree(store.fetch_all(folder), copy, ignore=shutil.ignore_patterns(".*"))
            progress("Copying", copied, len(folders))
        with backend.database.read() as session:
            for id in needed.keys() - set(session.scalars(deleted)):
                if not (scratch / needed[id].relative_to(store.root)).exists():
                    raise Misconfigured(
                        f"The store lacks the files of job {id}, so no backup was made. Are "
                        "L3_HOME and L3_STORE_URL those of the service?"
                    )
        (scratch / "backup.json").write_text(json.dumps(header))


def restore(settings: ServiceSettings, backup: Path, progress: Progress) -> None:
    """Into an empty database. Its rows come last and all at once, so a failure can be retried."""
    try:
        header = json.loads((backup / "backup.json").read_bytes())
    except (OSError, ValueError):
        raise Misconfigured(f"{backup} is not a folder that `l3 backup` wrote.") from None
    if header["format"] > FORMAT:
        raise Misconfigured(f"The backup has format {header['format']}. Upgrade l3.")
    with connect(settings, worker_here=False, revision=header["revision"]) as backend:
        tables = MetaData()
        with backend.database.read() as session:
            tables.reflect(session.connection())
            held = (session.scalar(select(tables.tables[n]).limit(1)) for n in ("jobs", "api_keys"))
            if any(held):
                raise Conflict("The database is in use. Restore into an empty one.")
        folders = sorted(backup.glob("projects/*/*/*"))
        for copied, folder in enumerate(folders, 1):
            copy = backend.store.root / folder.relative_to(backup)
            backend.store.publish(shutil.copytree(folder, copy, dirs_exist_ok=True))
            progress("Copying", copied, len(folders))
        with backend.database.write() as session:
            session.execute(delete(tables.tables["projects"]))
            for table in tables.sorted_tables:
                rows = _rows(backup / "tables" / f"{table.name}.jsonl", table)
                while some := list(islice(rows, _ROWS_AT_ONCE)):
                    session.execute(insert(table), some)
            upgrade(session.connection())
            running = update(JobRow).where(JobRow.status == "running")
            session.execute(running.values(status="queued", lease_until=null()))


def _rows(file: Path, table: Table) -> Iterator[dict[str, Any]]:
    """Parents first, where a table refers to itself: a job's steps have earlier ids than it."""
    if not file.exists():
        return
    times = [column.name for column in table.columns if isinstance(column.type, DateTime)]
    for column in table.columns:
        if isinstance(column.type, JSON):
            column.type.none_as_null = True
    for has_parent in (False, True):
        with file.open("rb") as lines:
            for row in map(json.loads, lines):
                if bool(row.get("parent_id")) == has_parent:
                    moments = (
                        (name, datetime.fromisoformat(row[name])) for name in times if row[name]
                    )
                    yield row | {name: moment.replace(tzinfo=None) for name, moment in moments}
