"""Streams large request bodies to the store."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio
from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from l3.errors import InvalidDataset
from l3.service.access.idempotency import Idempotency, IdempotencyColumns
from l3.service.backend import Backend
from l3.service.db import lookup
from l3.service.db.tables import UploadRow
from l3.service.errors import TooLarge, Unavailable
from l3.service.ids import new_id
from l3.service.storage import uploads

_BUFFER_BYTES = 2**20


async def receive_part(
    request: Request, backend: Backend, row: UploadRow, offset: int
) -> UploadRow:
    """Append the body to an upload. What has arrived is kept even if the connection breaks."""
    part = await run_in_threadpool(uploads.new_part, backend, row, offset)
    try:
        with suppress(ClientDisconnect):
            await _write(request, part, row.size - offset)
    except BaseException:
        part.unlink(missing_ok=True)
        raise
    if part.stat().st_size:
        return await run_in_threadpool(uploads.append, backend, row, part)
    part.unlink()
    return row


async def job_from_body(
    request: Request,
    idempotency: Idempotency,
    upload: str | None,
    parameters: object,
    add: Callable[[str, IdempotencyColumns], str],
) -> str:
    """Create a job by calling `add` with an upload's id, and return the job's id.

    If no `upload` is named, the request's body is stored as a new one. `parameters` identifies the
    request for its idempotency key.
    """
    backend = idempotency.backend
    if upload is not None:
        return await run_in_threadpool(
            idempotency.run, (parameters, upload), lambda key_columns: add(upload, key_columns)
        )
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise InvalidDataset(
            "Send the file itself as the body, not a form: `curl --data-binary @FILE`."
        )
    row = UploadRow(id=new_id(), project_id=idempotency.project, received=0, parts=[])

    def keep_and_add(key_columns: IdempotencyColumns) -> str:
        row.parts, row.size = [part.name], uploads.keep_part(backend, part)
        row.received = row.size
        with backend.database.write() as session:
            session.add(row)
        return add(row.id, key_columns)

    try:
        part = await run_in_threadpool(uploads.new_part, backend, row)
        digest = await _write(request, part, backend.settings.max_upload_bytes)
        if not part.stat().st_size:
            raise InvalidDataset("The body is empty. Send a file, or name an `upload`.")
        return await run_in_threadpool(idempotency.run, (parameters, digest), keep_and_add)
    finally:
        # `discard` keeps the upload if a job needs it. Only the database knows that for sure,
        # because the reply to a commit can be lost.
        with anyio.CancelScope(shield=True), suppress(Unavailable):
            await run_in_threadpool(uploads.discard, backend, idempotency.project, row.id)


def find_upload(backend: Backend, project: str, id: str) -> UploadRow:
    with backend.database.read() as session:
        return lookup.find(session, UploadRow, project, id)


async def _write(request: Request, path: Path, max_bytes: int) -> str:
    """Write the body to a file, and return its SHA-256."""
    digest, buffer = hashlib.sha256(), bytearray()
    with path.open("wb") as file:

        def flush() -> None:
            digest.update(buffer)
            file.write(buffer)
            buffer.clear()

        try:
            async for chunk in request.stream():
                buffer += chunk
                if file.tell() + len(buffer) > max_bytes:
                    raise TooLarge(
                        f"The body is longer than the {max_bytes:,} bytes that it may have."
                    )
                if len(buffer) >= _BUFFER_BYTES:
                    await run_in_threadpool(flush)
        finally:
            flush()
    return digest.hexdigest()
