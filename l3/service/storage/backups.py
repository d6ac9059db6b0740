"""Writes a backup: a folder with the tables as JSON lines, and the files that their rows name.

The format is the same for every database and store, and can be restored into any of them.
"""

import json
import shutil
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from l3.core.atomic import check_empty, staging_folder
from l3.core.jsontext import to_json
from l3.core.permissions import make_private, private_folder
from l3.core.progress import Progress
from l3.errors import InvalidDataset
from l3.service.backend import Backend
from l3.service.datasets import deletion
from l3.service.db.tables import (
    INGEST,
    Base,
    CheckpointRow,
    DatasetRow,
    JobRow,
    UploadRow,
    WorkerRow,
    job_datasets,
)
from l3.service.errors import Conflict, Misconfigured
from l3.service.storage.store import CHECKPOINT_FILE, Store
from l3_migrations import revision_of

FORMAT = 1
_ROUNDS = 20

NeededFiles = dict[Path, bool]
"""Maps each file or dataset folder to copy to whether the backup must fail if it is missing."""


def back_up(backend: Backend, out: Path, progress: Progress) -> None:
    """Copy the tables as they are at one moment, with all their files, while the service runs.

    A stored file never changes, and its row is deleted before it is. A copy is therefore complete
    if the rows still name the file afterwards. If they do not, the tables are read again, and any
    new files are copied.
    """
    check_empty(out)
    store, copied = backend.store, set[Path]()
    with staging_folder(private_folder(out)) as scratch:
        for _ in range(_ROUNDS):
            with backend.database.snapshot() as session:
                header = {"format": FORMAT, "revision": revision_of(session.connection())}
                _write_tables(session, scratch / "tables")
                needed = _needed_files(backend, session)
            new = [path for path in needed if path not in copied]
            lost = _copy_all(backend, new, scratch, progress)
            copied.update(new)
            if not lost:
                break
        else:
            raise Conflict(
                "Files were deleted faster than they could be copied, so no backup was made. Try "
                "again when the service is less busy."
            )
        for path in copied - needed.keys():
            store.remove_local(scratch / path.relative_to(store.root))
        (scratch / "backup.json").write_text(json.dumps(header))
        for path in scratch.rglob("*"):
            make_private(path)
        if taken := [entry for entry in scratch.iterdir() if (out / entry.name).exists()]:
            raise InvalidDataset(f"{out / taken[0].name} appeared meanwhile. Give another folder.")


def _write_tables(session: Session, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for table in set(Base.metadata.sorted_tables) - {WorkerRow.__table__}:
        rows = session.execute(select(table).order_by(*table.primary_key)).mappings()
        with (folder / f"{table.name}.jsonl").open("wb") as file:
            file.writelines(to_json(dict(row)) + b"\n" for row in rows)


def _needed_files(backend: Backend, session: Session) -> NeededFiles:
    store, deleted = backend.store, session.scalars(deletion.deleted_datasets()).all()
    # Uploads are copied first, because a running import deletes its upload when it ends.
    uploads = session.scalars(select(UploadRow))
    needed = {part.path: False for row in uploads for part in store.upload(row)}
    needed |= {deletion.digests_file(backend, row): False for row in deleted}
    deleted_ids = deletion.deleted_datasets().with_only_columns(DatasetRow.id)
    readers = select(job_datasets.c.job_id).where(job_datasets.c.dataset_id.in_(deleted_ids))
    erased = set(session.scalars(readers))
    checkpoints = set(session.scalars(select(CheckpointRow.id)))
    done = select(JobRow).where(JobRow.status == "succeeded", JobRow.id.not_in(deleted_ids))
    for job in session.scalars(done):
        if job.kind == INGEST:
            needed[store.output(job)] = True
            continue
        if job.id in checkpoints:
            needed[store.output(job) / CHECKPOINT_FILE] = True
        files = (job.result or {}).get("files", [])
        if erased & {job.id, job.parent_id}:
            files = sorted(deletion.surviving_files(session, job).intersection(files))
        needed |= {store.output(job) / name: False for name in files}
    return needed


def _copy_all(backend: Backend, paths: list[Path], scratch: Path, progress: Progress) -> bool:
    """Copy the paths, and return whether any of them was deleted meanwhile."""
    store, failures = backend.store, dict[Path, OSError]()
    for done, path in enumerate(paths, 1):
        try:
            _copy(store, path, scratch / path.relative_to(store.root))
        except (FileNotFoundError, shutil.Error) as error:
            failures[path] = error
        progress("Copying", done, len(paths))
    with backend.database.snapshot() as session:
        needed = _needed_files(backend, session)
    for path in failures.keys() & needed.keys():
        if not isinstance(failures[path], FileNotFoundError):
            raise failures[path]
        if needed[path]:
            raise Misconfigured(
                f"The store lacks the files of job {path.relative_to(store.root).parts[2]}, so no "
                "backup was made. Are L3_HOME and L3_STORE_URL those of the service?"
            )
    lost = set(paths) - needed.keys()
    for path in lost if store.bucket else ():
        store.remove_local(path)  # Copying it may have brought it back into the mirror.
    return bool(lost)


def _copy(store: Store, path: Path, copy: Path) -> None:
    if path.parents[2] == store.root / "projects":  # A dataset's whole folder.
        shutil.copytree(store.fetch_all(path), copy, ignore=shutil.ignore_patterns(".*"))
    else:
        file = store.fetch(path)
        file.stat()  # No folder is made for a file that is missing.
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy)
