"""Fills an empty database and its store from a backup."""

import filecmp
import json
import shutil
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import JSON, DateTime, MetaData, Table, delete, insert, null, select, update

from l3.core.atomic import staging_folder
from l3.core.progress import Progress
from l3.errors import InvalidDataset
from l3.service.backend import Backend, connect
from l3.service.datasets import deletion
from l3.service.db.tables import DatasetRow, JobRow
from l3.service.errors import Conflict, Misconfigured
from l3.service.settings import ServiceSettings
from l3.service.storage.backups import FORMAT
from l3.service.storage.store import DatasetFiles, Store
from l3_migrations import upgrade

_INSERT_BATCH = 1000
_LACKS_FILES = "The backup that it was restored from lacks its files. Add the dataset again."


def restore(settings: ServiceSettings, backup: Path, progress: Progress) -> list[str]:
    """Restore a backup, and return the names of the datasets whose files it lacks.

    Those datasets are marked as failed. The rows are written last and in one transaction, so a
    failed restore can be run again.
    """
    try:
        header = json.loads((backup / "backup.json").read_bytes())
        is_later, revision = header["format"] > FORMAT, header["revision"]
    except (OSError, ValueError, KeyError, TypeError):
        raise Misconfigured(f"{backup} is not a folder that `l3 backup` wrote.") from None
    if is_later:
        raise Misconfigured(f"The backup has format {header['format']}. Upgrade l3.")
    with connect(settings, worker_here=False, revision=revision) as backend:
        tables = MetaData()
        with backend.database.read() as session:
            tables.reflect(session.connection())
            held = (session.scalar(select(tables.tables[n]).limit(1)) for n in ("jobs", "api_keys"))
            if any(held):
                raise Conflict("The database is in use. Restore into an empty one.")
        _copy_files(backup, backend.store, progress)
        with backend.database.write() as session:
            session.execute(delete(tables.tables["projects"]))
            for table in tables.sorted_tables:
                rows = _rows(backup / "tables" / f"{table.name}.jsonl", table)
                while batch := list(islice(rows, _INSERT_BATCH)):
                    session.execute(insert(table), batch)
            upgrade(session.connection())
            running = update(JobRow).where(JobRow.status == "running")
            session.execute(running.values(status="queued", lease_until=null()))
        for row in deletion.unfinished(backend):
            deletion.remove(backend, row)
        return _fail_incomplete_datasets(backend)


def _copy_files(backup: Path, store: Store, progress: Progress) -> None:
    """Copy the backup's files to the store, skipping those already there and replacing none."""
    folders = sorted(backup.glob("projects/*/*/*"))
    for copied, folder in enumerate(folders, 1):
        target = store.root / folder.relative_to(backup)
        if target.exists():
            _add_missing(folder, target)
        else:
            with staging_folder(target.parent) as scratch:
                shutil.copytree(folder, scratch / target.name)
        store.publish(target)
        progress("Copying", copied, len(folders))


def _add_missing(folder: Path, target: Path) -> None:
    for file in filter(Path.is_file, folder.rglob("*")):
        there = target / file.relative_to(folder)
        if not there.exists():
            with staging_folder(there.parent) as scratch:
                shutil.copy2(file, scratch / there.name)
        elif not filecmp.cmp(file, there, shallow=False):
            raise Conflict(
                f"{there} differs from the backup's file, and was left as it is. Move it away, or "
                "restore into another store."
            )


def _fail_incomplete_datasets(backend: Backend) -> list[str]:
    """Mark datasets with missing files as failed, and return their names.

    A backup may be damaged, or may have been taken while a dataset was being deleted.
    """
    with backend.database.read() as session:
        rows = session.scalars(select(DatasetRow).filter_by(deleted_at=None)).all()
    ready = (row for row in rows if row.status == "ready")
    incomplete = [row for row in ready if not _is_complete(backend.store.dataset(row))]
    with backend.database.write() as session:
        jobs = update(JobRow).where(JobRow.id.in_([row.id for row in incomplete]))
        session.execute(jobs.values(status="failed", error=_LACKS_FILES))
    return [row.name for row in incomplete]


def _is_complete(files: DatasetFiles) -> bool:
    try:
        dataset = files.without_images()
    except (FileNotFoundError, InvalidDataset):
        return False
    if files.in_place:
        return True
    # An image's features may be one line of a file, whose name is then that of its folder.
    paths = (files.root / sample.file_name for sample in dataset.samples)
    return all(path.exists() or path.parent.is_file() for path in paths)


def _rows(file: Path, table: Table) -> Iterator[dict[str, Any]]:
    """Yield a table's rows, parents first. The file has a job's steps before the job itself."""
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
