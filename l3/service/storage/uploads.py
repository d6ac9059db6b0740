"""Stores uploads in parts, so that a client can resume after a broken connection."""

from pathlib import Path

from sqlalchemy import delete, exists, update
from sqlalchemy.orm import Session

from l3.client.views import UNFINISHED
from l3.service.backend import Backend
from l3.service.db import lookup
from l3.service.db.database import changes_a_row
from l3.service.db.tables import JobRow, UploadRow, utc_now
from l3.service.errors import Conflict, TooLarge
from l3.service.ids import new_id
from l3.service.storage.store import PARTS, Store, StoredFile

MAX_PARTS = 10_000


def begin(backend: Backend, project: str, size: int) -> UploadRow:
    if size > (limit := backend.settings.max_upload_bytes):
        raise TooLarge(f"{size:,} bytes is over L3_MAX_UPLOAD_BYTES, which is {limit:,}. Split it.")
    with backend.database.write() as session:
        session.add(row := UploadRow(project_id=project, size=size))
    return row


def new_part(backend: Backend, row: UploadRow, offset: int = 0) -> Path:
    """Return the path for a new part, which must start at `offset`."""
    if offset != row.received or len(row.parts) >= MAX_PARTS:
        raise _part_conflict(row, offset)
    path = backend.store.folder(row) / PARTS / new_id()
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def keep_part(backend: Backend, part: Path) -> int:
    """Publish a part to the store, and return its size."""
    size = part.stat().st_size
    backend.store.publish(part)
    if backend.store.bucket:
        part.unlink()
    return size


def append(backend: Backend, row: UploadRow, part: Path) -> UploadRow:
    """Add a part to an upload. If two requests continue from the same offset, the first wins."""
    received, parts = row.received + keep_part(backend, part), [*row.parts, part.name]
    with backend.database.write() as session:
        changed = changes_a_row(
            session,
            update(UploadRow)
            .where(UploadRow.id == row.id, UploadRow.received == row.received)
            .values(received=received, parts=parts, touched_at=utc_now()),
        )
        now = lookup.find(session, UploadRow, row.project_id, row.id)
    if not changed:
        backend.store.remove(part)
        raise _part_conflict(now, row.received)
    return now


def find_complete(session: Session, project: str, id: str, *, lock: bool = False) -> UploadRow:
    """Return an upload's row, or raise `Conflict` if some of its bytes have not arrived."""
    row = lookup.find(session, UploadRow, project, id, lock=lock)
    if row.received < row.size:
        raise Conflict(f"The upload has {row.received:,} of its {row.size:,} bytes. Send the rest.")
    return row


def discard(backend: Backend, project: str, id: str) -> bool:
    """Delete an upload. Return False, and keep it, if an unfinished job needs it."""
    needed = exists().where(JobRow.upload_id == id, JobRow.status.in_(UNFINISHED))
    with backend.database.write() as session:
        row = session.get(UploadRow, id, with_for_update=True)
        if row is not None and not changes_a_row(
            session, delete(UploadRow).where(UploadRow.id == id, ~needed)
        ):
            return False
    backend.store.remove(backend.store.folder(UploadRow(id=id, project_id=project)))
    return True


def parts_for(session: Session, store: Store, job: JobRow) -> list[StoredFile]:
    """Return the parts of the upload that a job reads, or an empty list if it reads none."""
    return store.upload(session.get_one(UploadRow, job.upload_id)) if job.upload_id else []


def _part_conflict(row: UploadRow, offset: int) -> Conflict:
    if len(row.parts) >= MAX_PARTS:
        return Conflict(f"The upload has {MAX_PARTS:,} parts. Begin again, with larger ones.")
    return Conflict(f"The upload has {row.received} bytes. Continue from there, not from {offset}.")
